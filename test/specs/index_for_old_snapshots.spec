# A new or rebuilt index serves a snapshot that still sees deleted rows.

setup
{
	CREATE TABLE t (id int, v int) USING mergetree;
	CREATE INDEX t_id ON t (id);
	INSERT INTO t SELECT g, g FROM generate_series(1, 1000) g;
	INSERT INTO t VALUES (0, 0);
}
teardown { DROP TABLE t; }

session reader
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL enable_seqscan = off; SELECT 1; }
step by_id { SELECT * FROM t WHERE id < 4 ORDER BY id; }
step by_v { SELECT * FROM t WHERE v < 4 ORDER BY v; }
teardown { COMMIT; }

session writer
step change { DELETE FROM t WHERE id < 2; UPDATE t SET v = 5000 WHERE id = 2; }
step merge { DO $$ BEGIN PERFORM mergetree.optimize('t', final => true); END $$; }
step create { CREATE UNIQUE INDEX ON t (v); }
step reindex { REINDEX INDEX t_id; }
step vacuum { VACUUM t; }

permutation change create by_v
permutation change merge create by_v
permutation change reindex by_id
permutation change merge reindex by_id
permutation change merge vacuum by_id
