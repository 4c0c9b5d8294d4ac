# What a snapshot from before a mutation, a dropped partition or VACUUM FULL sees.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, p int, n int) USING mergetree WITH (partition_by = 'p');
	INSERT INTO t SELECT g, g % 2, 1 FROM generate_series(1, 400) g;
}
teardown { DROP TABLE t; }

session old
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS taken; }
step read { SELECT count(*), sum(n), (SELECT n FROM t WHERE id = 1) FROM t; }
step update { UPDATE t SET n = n + 1 WHERE id = 1; }
step search { SET LOCAL enable_seqscan = off; SELECT count(*) FROM t WHERE n = 1; }
step end { COMMIT; }

session owner
step begin { BEGIN; }
step mutate { SELECT mergetree.mutate('t', 'n = n * 10'); }
step drop { SELECT mergetree.drop_partition('t', '1'); }
step optimize { SELECT mergetree.optimize('t', final => true); }
step insert { INSERT INTO t VALUES (401, 0, 1); }
step delete { DELETE FROM t WHERE id <= 100; }
step vacuum { VACUUM FULL t; }
step index { CREATE INDEX ON t (n); }
step commit { COMMIT; }

permutation snapshot mutate read update end read
permutation snapshot mutate optimize read update end read
permutation snapshot mutate index search end
permutation snapshot drop read update end read

# Readers go on, and a writer waits and then starts from the new value.
permutation begin mutate read update commit read

permutation snapshot vacuum read end
permutation snapshot insert vacuum read end read
permutation snapshot delete optimize vacuum read end read
permutation snapshot drop vacuum read end read
