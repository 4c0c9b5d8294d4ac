# optimize beside transactions that delete the rows it merges.

setup
{
	CREATE TABLE t (k int, v int) USING mergetree WITH (order_by = 'k');
	CREATE TABLE sums (k int, v int) USING mergetree WITH (order_by = 'k', engine = 'summing');
	SELECT mergetree.stop_merges('t'), mergetree.stop_merges('sums');
	INSERT INTO t SELECT i, 1 FROM generate_series(1, 10) i;
	INSERT INTO sums VALUES (1, 1), (1, 2), (2, 4);
	SELECT mergetree.optimize('t');
}

teardown { DROP TABLE t, sums; }

session deleter
step begin_deleter { BEGIN; }
step repeatable_deleter { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step delete_keys { DELETE FROM t WHERE k = 1; DELETE FROM sums WHERE k = 1; }
step commit_deleter { COMMIT; }

session merger
step insert_keys { INSERT INTO t VALUES (1, 100); INSERT INTO sums VALUES (1, 100); }
step begin_merger { BEGIN; }
step repeatable_merger { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step optimize { SELECT mergetree.optimize('t', final => true), mergetree.optimize('sums', final => true); }
step commit_merger { COMMIT; }
step totals { SELECT (SELECT sum(v) FROM t) AS t, (SELECT sum(v) FROM sums) AS sums; }

session other
step other_optimize { SELECT mergetree.optimize('t', final => true), mergetree.optimize('sums', final => true); }

# Each ends with the old rows of key 1 gone and the new one kept: 109 and 104.
permutation begin_deleter delete_keys insert_keys optimize commit_deleter totals
permutation repeatable_deleter insert_keys optimize delete_keys commit_deleter totals
permutation begin_deleter delete_keys insert_keys begin_merger optimize commit_deleter other_optimize commit_merger totals

# An old snapshot's optimize keeps its own view (110 and 107) and undoes nothing.
permutation repeatable_merger delete_keys other_optimize insert_keys optimize totals commit_merger totals
