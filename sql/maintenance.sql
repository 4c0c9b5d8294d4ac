-- ANALYZE, row estimates, TABLESAMPLE, VACUUM FULL and CLUSTER.
\pset format unaligned
\pset tuples_only on
CREATE FUNCTION estimate(query text) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
	plan json;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
	RETURN plan -> 0 -> 'Plan' ->> 'Plan Rows';
END
$$;
SET max_parallel_workers_per_gather = 0;

CREATE TABLE t (id int, k int, skewed int, s text) USING mergetree WITH (order_by = 'k', autovacuum_enabled = off);
INSERT INTO t SELECT g, g % 5000, CASE WHEN g % 2 = 0 THEN 0 ELSE g % 1000 END, CASE WHEN g % 4 > 0 THEN 's' || g END
FROM generate_series(1, 100000) g;
SELECT estimate('TABLE t');
DELETE FROM t WHERE id > 90000;
INSERT INTO t VALUES (0, 0, 0, 's');
ANALYZE t;
SELECT reltuples, estimate('TABLE t') FROM pg_class WHERE oid = 't'::regclass;

-- The limits are many standard deviations wide.
SELECT estimate('SELECT FROM t WHERE skewed = 0') BETWEEN 43000 AND 47000,
	estimate('SELECT FROM t WHERE s IS NULL') BETWEEN 21000 AND 24000,
	estimate('SELECT FROM t WHERE k < 500') BETWEEN 8000 AND 10000,
	estimate('SELECT DISTINCT k FROM t') BETWEEN 4800 AND 5200,
	estimate('SELECT DISTINCT id FROM t') = 90001;
SELECT correlation > 0.99 FROM pg_stats WHERE tablename = 't' AND attname = 'k';

-- A compressed partition weighs as much as a heap one with as many rows.
CREATE TABLE parent (p int, filler text) PARTITION BY LIST (p);
CREATE TABLE p0 PARTITION OF parent FOR VALUES IN (0) USING heap;
CREATE TABLE p1 PARTITION OF parent FOR VALUES IN (1) USING mergetree;
INSERT INTO parent SELECT g % 2, repeat('x', 50) FROM generate_series(1, 80000) g;
ANALYZE parent;
SELECT most_common_freqs[1] < 0.56 FROM pg_stats WHERE tablename = 'parent' AND attname = 'p';

SELECT count(*) FROM t TABLESAMPLE BERNOULLI (100);
SELECT count(*) FROM t TABLESAMPLE SYSTEM (100);
SELECT count(*) FROM t TABLESAMPLE SYSTEM (0);
SELECT count(*) BETWEEN 8400 AND 9600 FROM t TABLESAMPLE BERNOULLI (10);
SELECT p, count(id) FROM (VALUES (0), (100), (0)) v (p) LEFT JOIN LATERAL (SELECT id FROM t TABLESAMPLE BERNOULLI (p)) s ON true
GROUP BY p ORDER BY p;

-- A merge does not change a repeatable sample.
SELECT sum(id) AS before FROM t TABLESAMPLE SYSTEM (20) REPEATABLE (7) \gset
SELECT mergetree.optimize('t', final => true);
SELECT sum(id) = :before FROM t TABLESAMPLE SYSTEM (20) REPEATABLE (7);

CREATE UNIQUE INDEX ON t (id);
DELETE FROM t WHERE id > 1000;
VACUUM FULL t;
SELECT count(*), sum(id), (SELECT s FROM t WHERE id = 999) FROM t;

-- Other sessions' snapshots cannot hold back a temporary table.
CREATE TEMPORARY TABLE unsorted USING mergetree AS SELECT g * 37 % 1000 AS a FROM generate_series(1, 1000) g;
DELETE FROM unsorted WHERE a < 3;
CREATE INDEX by_a ON unsorted (a DESC);
CLUSTER unsorted USING by_a;
SELECT array_agg(a) = array_agg(a ORDER BY a DESC), count(*) FROM unsorted;
SELECT sum(rows), sum(deleted_rows) FROM mergetree.parts WHERE table_name = 'unsorted'::regclass;

DROP TABLE t, parent, unsorted;
DROP FUNCTION estimate;
