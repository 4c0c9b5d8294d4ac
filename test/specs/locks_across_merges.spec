# A row keeps its locks and its chain of updates while merges move it.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, v int) USING mergetree;
	INSERT INTO t SELECT g, 0 FROM generate_series(1, 1000) g;
	INSERT INTO t VALUES (0, 0);
}
teardown { DROP TABLE t; }

session a
setup { BEGIN; }
step a_update { UPDATE t SET v = v + 1 WHERE id < 2; }
step a_update_all { UPDATE t SET v = v + 1; }
step a_rekey { UPDATE t SET id = id - 10 WHERE id < 2; }
step a_delete { DELETE FROM t WHERE id < 2; }
step a_share { SELECT id FROM t WHERE id < 2 ORDER BY id FOR SHARE; }
step a_savepoint { SAVEPOINT s; }
step a_undo { ROLLBACK TO s; }
step a_commit { COMMIT; }
step a_abort { ROLLBACK; }

session b
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT sum(v) FROM t; }
step b_begin { BEGIN; }
step b_update { UPDATE t SET v = v + 10 WHERE id BETWEEN 0 AND 1; }
step b_key_share { SELECT * FROM t WHERE id < 2 ORDER BY id FOR KEY SHARE; }
step b_nowait { SELECT id FROM t WHERE id = 1 FOR UPDATE NOWAIT; }
step b_skip { SELECT id FROM t WHERE id < 4 ORDER BY id FOR UPDATE SKIP LOCKED; }
step b_read { SELECT * FROM t WHERE id < 2 ORDER BY id; }
step b_end { COMMIT; }

session m
step merge { DO $$ BEGIN PERFORM mergetree.optimize('t', final => true); END $$; }
step vacuum { VACUUM (FREEZE) t; }

# The waiter goes on to the newest version, wherever that is by then.
permutation a_update b_update merge a_update a_commit b_read
permutation a_update_all merge b_update a_commit merge b_read
permutation a_update b_update merge a_abort b_read
permutation a_rekey b_update merge a_commit b_read
permutation a_delete merge b_update a_commit b_read
permutation a_savepoint a_update b_update a_undo a_commit merge b_read

# An old snapshot still reads, and may not change, rows that merges have dropped.
permutation b_repeatable a_update a_commit merge vacuum b_read b_update b_end
permutation b_repeatable a_delete a_commit merge vacuum b_read b_update b_end
permutation b_repeatable merge vacuum b_update b_end a_commit b_read

# Locks outlast merges and VACUUM.
permutation a_share merge vacuum b_nowait b_skip b_key_share b_update a_commit

# A key-share lock passes to the row's new version, whichever came first.
permutation b_begin b_key_share a_update merge a_delete b_end a_commit b_read
permutation a_update_all b_begin b_key_share merge a_rekey b_end a_commit b_read
