# A change of schema leaves an old snapshot its rows, or else refuses that snapshot.

setup
{
	CREATE TABLE t (id int, v int, spare int, shelf int) USING mergetree
		WITH (order_by = 'id', partition_by = 'shelf');
	CREATE INDEX ON t (id);
	INSERT INTO t SELECT g, g, g, g % 2 FROM generate_series(1, 4) g;
	DO $$ BEGIN PERFORM mergetree.stop_merges('t'); END $$;
}
teardown { DROP TABLE t; }

session reader
step look { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN END $$; }
step scan { SELECT sum(id) AS ids, sum(v) AS v FROM t; }
step by_index { SELECT id, v FROM t WHERE id = 1; }
step only_index { SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL mergetree.vectorize = off; }
step only_bitmap { SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off; SET LOCAL mergetree.vectorize = off; }
teardown { ABORT; }

session writer
step delete { DELETE FROM t WHERE id = 1; }
step double { DO $$ BEGIN PERFORM mergetree.mutate('t', 'v = v * 2, spare = spare + 1'); END $$; }
step add_spare { DO $$ BEGIN PERFORM mergetree.mutate('t', 'v = v + spare'); END $$; }
step merge { DO $$ BEGIN PERFORM mergetree.optimize('t', final => true); END $$; }
step drop_spare { ALTER TABLE t DROP spare; }
step drop_shelf { ALTER TABLE t DROP shelf; }
step reorder { ALTER TABLE t SET (order_by = 'v'); }
step vacuum { VACUUM FULL t; }
step drop_odd { DO $$ BEGIN PERFORM mergetree.drop_partition('t', '1'); END $$; }
step reindex { REINDEX TABLE t; }

# Nothing else reads the dropped column, so the table stays as it is.
permutation double look delete drop_spare scan
permutation look double drop_spare scan

# It is rewritten, but the snapshot has missed no change.
permutation add_spare look drop_spare scan
permutation add_spare look merge drop_spare scan

# The snapshot has missed one.
permutation add_spare look delete drop_spare scan
permutation look delete drop_shelf scan
permutation look delete reorder only_index by_index
permutation look delete reorder only_bitmap by_index
permutation look delete reorder vacuum scan

# A rebuilt index must not hide a dropped partition's rows.
permutation look drop_odd reindex only_index by_index
permutation look drop_odd vacuum only_index by_index
