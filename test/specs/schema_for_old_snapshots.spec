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
step own_reorder { ALTER TABLE t SET (order_by = 'v'); }
step own_restore { ALTER TABLE t SET (order_by = 'id'); }
step own_insert { INSERT INTO t VALUES (5, 5); }
step range { SELECT count(*) FROM t WHERE id > 3; }
step hold_xid { BEGIN; DO $$ BEGIN PERFORM pg_current_xact_id(); END $$; }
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
step analyze { ANALYZE t; }
step begin { BEGIN; }
step commit { COMMIT; }
step divide { DO $$ BEGIN PERFORM mergetree.mutate('t', 'v = 12 / (id - 1)'); END $$; }
step index { CREATE INDEX ON t (v); }
step collapse { DROP INDEX t_id_idx; ALTER TABLE t SET (order_by = 'shelf', engine = 'replacing'); }
step exclude { ALTER TABLE t ADD EXCLUDE (id WITH =); }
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

# A new engine is such a change itself.
permutation look collapse scan

# The rewriting transaction is treated like any other, and only its reads can fail.
permutation look own_insert own_reorder scan
permutation look delete own_reorder scan
permutation look delete own_reorder own_restore scan
permutation exclude hold_xid delete reorder scan

# A statement that waited for it plans under an old snapshot, but runs under a new one.
permutation analyze begin delete reorder range commit

# A mutation is not computed for a dead row.
permutation look merge delete divide index reindex only_index by_index

# A rebuilt index must not hide a dropped partition's rows.
permutation look drop_odd reindex only_index by_index
permutation look drop_odd vacuum only_index by_index
