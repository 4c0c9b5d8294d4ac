# A writer whose snapshot misses a mutation or a dropped partition must not undo it,
# and neither of those may pass over a row that was updated since its own snapshot.

setup
{
	CREATE TABLE parent (id int PRIMARY KEY, p int, n int) PARTITION BY RANGE (id);
	CREATE TABLE t PARTITION OF parent DEFAULT USING mergetree WITH (partition_by = 'p');
	CREATE TABLE unsorted (id int, spare int, n int) USING mergetree WITH (order_by = 'spare, id');
	CREATE SEQUENCE ids START 5 OWNED BY parent.id;
	INSERT INTO t SELECT g, g % 2, 1 FROM generate_series(1, 4) g;
	INSERT INTO unsorted VALUES (1, 2, 1), (2, 1, 1);
	DO $$ BEGIN PERFORM mergetree.stop_merges('t'), mergetree.stop_merges('unsorted'), mergetree.optimize('unsorted'); END $$;
	ALTER TABLE unsorted DROP spare;
}
teardown { DROP TABLE parent, unsorted; }

session old
setup { PREPARE lock_first AS SELECT n FROM t WHERE id = 1 FOR UPDATE; }
step look { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN END $$; }
step update { UPDATE t SET n = n + 1 WHERE id = 1; }
step update_unsorted { UPDATE unsorted SET n = n + 1 WHERE id = 1; }
step late_mutate { SELECT mergetree.mutate('t', 'n = n * 10'); }
step late_drop { SELECT mergetree.drop_partition('t', '1'); }
step end { COMMIT; }
step read { SELECT id, n FROM t ORDER BY id; }
step copy_over { WITH u AS (UPDATE unsorted u SET n = t.n FROM t WHERE t.id = u.id RETURNING u.id, u.n) SELECT * FROM u ORDER BY id; }

# These take their snapshots before they wait for the table's lock.
step execute { EXECUTE lock_first; }
step create { CREATE TEMP TABLE changed ON COMMIT DROP AS WITH u AS (UPDATE parent SET n = n + 1 WHERE id = 1 RETURNING n) SELECT * FROM u; }
step upsert { INSERT INTO parent VALUES (1, 1, 0) ON CONFLICT (id) DO UPDATE SET n = parent.n + 1; }
teardown { DEALLOCATE lock_first; }

session owner
step begin { BEGIN; }
step mutate { SELECT mergetree.mutate('t', 'n = n * 10'); }
step drop { SELECT mergetree.drop_partition('t', '1'); }
step hesitate { BEGIN; DELETE FROM t WHERE id = 1; ROLLBACK; }
step touch { UPDATE t SET n = n WHERE id = 1; }
step mutate_unsorted { SELECT mergetree.mutate('unsorted', 'n = n * 10'), mergetree.optimize('unsorted'); }
step insert { INSERT INTO t VALUES (nextval('ids'), 0, 1); }
step touch_unsorted { UPDATE unsorted SET n = n; }
step commit { COMMIT; }

session loader
step open { BEGIN; }
step load { INSERT INTO t VALUES (nextval('ids'), 0, 1); }
step close { COMMIT; }

permutation look hesitate drop update end read
permutation look mutate_unsorted update_unsorted end
permutation look touch late_mutate end read
permutation look touch late_drop end read
permutation look hesitate late_mutate end read

# More runs of missed rows than a fold can leave out.
permutation open
	load insert load insert load insert load insert load insert load insert
	load insert load insert load insert load insert load insert load insert
	load insert load insert load insert load insert load insert load insert
	look close late_mutate end

permutation begin mutate execute commit
permutation begin mutate create commit read
permutation begin mutate upsert commit read
# Rechecking an updated row joins it to the values that the statement had read.
permutation begin touch_unsorted copy_over mutate commit

permutation begin drop execute commit
permutation begin drop create commit read
