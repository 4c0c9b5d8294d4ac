-- SELECT DISTINCT of window functions, a usual way to ask for each group's first value.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
CREATE TABLE t (id int, k int, s text, n numeric(6,1)) :using;
INSERT INTO t SELECT g, nullif(g * 7 % 9, 1), nullif(g % 5, 0), g % 23 / 2.0 FROM generate_series(1, 20000) g;
ANALYZE t;
CREATE VIEW firsts AS SELECT DISTINCT k, first_value(s) OVER (PARTITION BY k ORDER BY n DESC, id) AS s FROM t;
CREATE VIEW by_expression AS
SELECT DISTINCT k, max(n) OVER (PARTITION BY id % 2, k), count(*) OVER (PARTITION BY s || 'x') / 1000 AS thousands FROM t;
CREATE VIEW computed AS
SELECT DISTINCT sum(n) OVER w + 1 AS above, sum(n) OVER w, 1 AS one FROM t WINDOW w AS (PARTITION BY k);
CREATE VIEW ranks AS SELECT DISTINCT k, dense_rank() OVER (PARTITION BY k ORDER BY -n) AS r FROM t;

\set checks 'TABLE firsts ORDER BY 1; TABLE by_expression ORDER BY 1, 2, 3; TABLE computed ORDER BY 1; SELECT count(*), sum(r * k) FROM ranks WHERE r <= 3;'
:checks
SELECT DISTINCT s, rank() OVER (PARTITION BY s ORDER BY k + 1) FROM t ORDER BY 2 DESC, 1 LIMIT 4;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET work_mem = '64kB';
:checks
