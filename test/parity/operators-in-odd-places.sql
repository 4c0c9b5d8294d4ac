-- Joins, aggregates, windows and top-N under rescans, subplans, barriers, partitions and workers.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TABLE f (id int, k int, s text, n numeric(6,1), x float4) :using :with (order_by = 'id', index_granularity = 256)
;
CREATE TABLE d (k int8, s varchar(6), w int, x float8, label name) :using;
CREATE TABLE p (id int, k int, v int) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (1500) :using;
CREATE TABLE p2 (v int, k int, id int) :using;
ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (1500) TO (3000);
CREATE TABLE p3 PARTITION OF p DEFAULT USING heap;
CREATE TABLE o (i int8, r float8) USING heap;
INSERT INTO f SELECT g, nullif(g * 7 % 53, 1), CASE WHEN g % 10 = 0 THEN 'secret' ELSE (g % 7)::text END, g % 20 / 2.0, g % 9 / 2.0
FROM generate_series(1, 4000) g;
INSERT INTO d SELECT g, g % 3, g % 5, g / 2.0, g % 4 FROM generate_series(0, 120, 3) g;
INSERT INTO p SELECT g, g % 11, g * 13 % 101 FROM generate_series(1, 4000) g;
INSERT INTO o VALUES (1, 0.1), (3, 0.5), (NULL, NULL), (2, 0.9), (3, 0.5), (0, 0);
ANALYZE f, d, p, o;
CREATE VIEW shown WITH (security_barrier) AS SELECT * FROM f WHERE id % 10 <> 0;
CREATE VIEW queries AS SELECT p FROM string_to_table($list$
SELECT * FROM o, LATERAL (SELECT i AS j, id FROM f ORDER BY k, id LIMIT i) x WHERE i > 0
SELECT * FROM o, LATERAL (SELECT i AS j, id FROM f ORDER BY k, id LIMIT 2 OFFSET i) x
SELECT * FROM o, LATERAL (SELECT i + 1 AS j, id FROM f ORDER BY k DESC, id LIMIT i + 1) x WHERE i > 0
SELECT i, (SELECT percentile_cont(r) WITHIN GROUP (ORDER BY id) FROM f) FROM o
SELECT percentile_disc((SELECT max(r) FROM o)) WITHIN GROUP (ORDER BY id) FROM f GROUP BY s
SELECT i, (SELECT count(*) FROM f HAVING count(*) > i * 1500) FROM o
SELECT i, (SELECT sum(i + k) FILTER (WHERE k > i) FROM f) FROM o
SELECT * FROM o, LATERAL (SELECT i AS j, k % 2, count(*), grouping(k % 2) FROM f GROUP BY CUBE (1, 2)) x
SELECT * FROM o, LATERAL (SELECT count(*), sum(w) FROM f JOIN d ON f.k + i = d.k) x
SELECT * FROM o, LATERAL (SELECT count(*), sum(w) FROM f JOIN d ON f.k = d.k AND w = i) x
SELECT * FROM o, LATERAL (SELECT count(*), count(id), sum(w) FROM f FULL JOIN d ON f.k = d.k AND id % 5 > w + i) x
SELECT * FROM o, LATERAL (SELECT count(*) FROM d WHERE NOT EXISTS (SELECT FROM f WHERE f.k = d.k AND id < i * 10)) x
SELECT * FROM o, LATERAL (SELECT sum(z) FROM (SELECT id * lag(id, 1, 0) OVER (PARTITION BY k ORDER BY id) + i AS z FROM f WHERE k <> i) y) x
SELECT * FROM o, LATERAL (SELECT sum(z) FROM (SELECT sum(id + i) OVER (PARTITION BY k ORDER BY id ROWS i PRECEDING) z FROM f) y) x WHERE i > 0
SELECT * FROM o, LATERAL (SELECT sum(z) FROM (SELECT sum(id + i) OVER (PARTITION BY k ORDER BY id) z FROM f) y) x
SELECT * FROM o, LATERAL (SELECT DISTINCT ON (s) s, id FROM f WHERE k > i ORDER BY s, k, id) x
SELECT * FROM o, LATERAL (SELECT * FROM (SELECT id, rank() OVER (PARTITION BY s ORDER BY k % (i + 2), id) z FROM f) y WHERE z < 3) x
SELECT * FROM o, LATERAL (SELECT s, md5(string_agg(id::text, i::text ORDER BY id)) FROM f GROUP BY s) x
SELECT * FROM o, LATERAL (SELECT k, sum(v) FROM p WHERE id BETWEEN i * 1000 AND i * 1100 GROUP BY k) x
SELECT * FROM o, LATERAL (SELECT id FROM p WHERE id > i * 1200 ORDER BY v, id LIMIT 3) x
SELECT * FROM o, LATERAL (SELECT count(*) FROM p JOIN d ON d.k = p.v WHERE id > i * 1200 AND w <> i) x
SELECT * FROM o, LATERAL (SELECT count(*), max(j) FROM (SELECT k, i AS j FROM d) e RIGHT JOIN f USING (k) WHERE i > 1) x
SELECT * FROM o LEFT JOIN (SELECT k, count(DISTINCT s), sum(w) FROM f JOIN d USING (k, s) GROUP BY k) x ON k < i * 3
WITH RECURSIVE r(k, n) AS (SELECT 3::int8, 0 UNION SELECT f.id % 50, r.n + 1 FROM r JOIN f USING (k) WHERE r.n < 3 AND id < 200) SELECT * FROM r
WITH RECURSIVE r(k) AS (SELECT 3 UNION SELECT m FROM r JOIN (SELECT k, max(id) % 50 m FROM f GROUP BY k) x USING (k)) SELECT * FROM r
WITH c AS MATERIALIZED (SELECT k, s, count(*) FROM f GROUP BY k, s) SELECT count(*), sum(a.count) FROM c a JOIN c b USING (k) JOIN d USING (k)
SELECT k, count(*) FROM f GROUP BY k HAVING count(*) > (SELECT count(*) + 65 FROM d WHERE d.k < f.k)
SELECT k FROM f GROUP BY k HAVING max(id) % 100 IN (SELECT k FROM d) OR EXISTS (SELECT FROM d WHERE d.k = min(f.id))
SELECT (SELECT max(w) FROM d WHERE d.k = f.k), count(*) FROM f GROUP BY 1
SELECT k IN (SELECT k FROM d), sum((EXISTS (SELECT FROM d WHERE d.k = id))::int) FROM f GROUP BY ROLLUP (1)
SELECT k, (SELECT grouping(f.k) + sum(f.id) + count(*) FROM o) FROM f GROUP BY ROLLUP (k)
SELECT count(*) FROM f JOIN d ON f.k = (SELECT max(i) FROM o WHERE i < d.k)
SELECT count(*), count(w) FROM f LEFT JOIN d ON f.k = d.k AND EXISTS (SELECT FROM o WHERE i = w + id % 2)
SELECT id, EXISTS (SELECT FROM d WHERE d.k = f.k) FROM f ORDER BY 2, 1 LIMIT 5
SELECT id, (SELECT max(i) FROM o) FROM f ORDER BY k, id LIMIT (SELECT max(i) FROM o)
SELECT k, s FROM f ORDER BY k, s FETCH FIRST 3 ROWS WITH TIES
SELECT sum(1 / (SELECT min(i) FROM o)) FILTER (WHERE id < 0) FROM p
SELECT sum(1 / (SELECT min(i) FROM o)) FILTER (WHERE id < 0) FROM (SELECT id FROM f ORDER BY k LIMIT 900) x
SELECT sum(s::int), count(DISTINCT s::int) FROM shown WHERE s::int > 2
SELECT count(*) FROM shown JOIN d ON shown.s::int = d.k
SELECT id FROM shown ORDER BY s::int, id LIMIT 4
SELECT count(*) FROM f JOIN d ON f.x = d.x AND f.s = d.label
SELECT count(*), sum(a.v), count(b) FROM p a LEFT JOIN p b ON a.id = b.id AND a.k = b.v
SELECT count(*), sum(one) FROM p a FULL JOIN (SELECT *, 1 one FROM p WHERE k = 2) b USING (id)
SELECT id, sum(v) FROM p GROUP BY id ORDER BY 2, 1 LIMIT 4
SELECT tableoid::regclass, count(*) FROM p GROUP BY 1
SELECT p, count(*) FROM p GROUP BY p ORDER BY p LIMIT 2
SELECT count(*), count(e.w), sum(o.i) FROM f LEFT JOIN d e ON f.k = e.k LEFT JOIN o ON e.w + 1 = o.i
SELECT coalesce(w, -1), i, count(*) FROM f LEFT JOIN (d LEFT JOIN o ON w + 1 = i) ON f.k = d.k + 1 GROUP BY CUBE (1, 2)
SELECT c, one, count(*) FROM f LEFT JOIN (SELECT k, coalesce(i, 9) c, 1 one FROM d LEFT JOIN o ON w = i) x USING (k) GROUP BY ROLLUP (c, one)
SELECT k, count(*) FROM f FULL JOIN d USING (k) GROUP BY ROLLUP (k) HAVING k IS NULL OR k < 5
SELECT a, b, count(*) FROM (SELECT k % 2 a, k % 2 b FROM f) x GROUP BY GROUPING SETS (a, b) ORDER BY 1, 2 LIMIT 5
SELECT k % 2, k % 2 + 1, k IS NULL, count(*) FROM f GROUP BY GROUPING SETS (k % 2, k % 2 + 1, k, ())
SELECT count(*), 1 FROM f WHERE id < 0 GROUP BY GROUPING SETS ((), (), k)
SELECT k, count(*) FROM f WHERE k = 5 AND id < 0 GROUP BY k, 1 + 1
SELECT 1 FROM f HAVING (SELECT true)
SELECT s, count(*), rank() OVER (ORDER BY count(*), s) FROM f GROUP BY ROLLUP (s)
SELECT s, md5(array_agg(id ORDER BY n, id)::text), array_agg(DISTINCT n), sum(count(*)) OVER (PARTITION BY s) FROM f GROUP BY s
SELECT s, count(DISTINCT k), array_agg(DISTINCT k % 3) FROM f GROUP BY s HAVING (array_agg(id ORDER BY k, id))[1] > 10
SELECT DISTINCT s, count(*) OVER (PARTITION BY s) FROM f
SELECT DISTINCT ON (s) s, id, sum(id) OVER (PARTITION BY k ORDER BY id) FROM f ORDER BY s, 3 DESC, id
SELECT DISTINCT k % 3 FROM f GROUP BY k
SELECT generate_series(1, k % 3), count(*) FROM f GROUP BY k ORDER BY 2, 1 LIMIT 7
SELECT generate_series(1, k % 3) g, count(*) FROM f GROUP BY 1
SELECT k FROM f INTERSECT SELECT w FROM d UNION SELECT v FROM p WHERE id < 9 EXCEPT SELECT 3
SELECT count(*) FROM (SELECT k FROM f UNION ALL SELECT v FROM p EXCEPT ALL (SELECT k FROM f UNION SELECT w FROM d)) x
SELECT (k, s) FROM f WHERE k < 3 UNION SELECT (k, s) FROM f WHERE k = 9
SELECT sum(c), count(*) FROM (SELECT count(*) c FROM f GROUP BY k UNION ALL SELECT count(DISTINCT v) FROM p UNION ALL SELECT 1) x
SELECT count(*) FROM (SELECT FROM (SELECT id, count(*) FROM f GROUP BY id) x JOIN p USING (id) LIMIT 5) y
SELECT count(*) FROM f JOIN d USING (k) WHERE (SELECT max(i) FROM o) > 5
SELECT k, sum(100 / (id - 3000)) FROM f GROUP BY k
$list$, E'\n') p WHERE p <> '';
-- The digest of a query's rows, once it has also been explained.
CREATE FUNCTION digest(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
  EXECUTE 'EXPLAIN (VERBOSE, ANALYZE, FORMAT JSON) ' || query INTO result;
  PERFORM result::json;
  EXECUTE format('SELECT md5(string_agg(q::text, '' '' ORDER BY q::text)) FROM (%s) q', query) INTO result;
  RETURN result;
EXCEPTION WHEN data_exception THEN RETURN sqlerrm;
END $$;
CREATE VIEW runs AS SELECT format('SELECT %L, digest(%1$L)', p) FROM queries;
TABLE runs \gexec
SET enable_partitionwise_join = on;
SET enable_partitionwise_aggregate = on;
SET work_mem = '64kB';
SET enable_material = off;
TABLE runs \gexec
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
TABLE runs \gexec
