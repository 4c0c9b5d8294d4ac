-- DISTINCT ON and filters on a rank give heap's rows with the filter under their sort.
CREATE SCHEMA group_top;
SET search_path = group_top;

CREATE TABLE h AS
SELECT i, nullif(i % 50, 7) AS few, hashint4(i) % 9000 AS many, 'g' || i % 13 AS name, nullif(i * 31 % 100, 5) AS score,
	   CASE WHEN i = 39000 THEN 1e30 ELSE round(i * 17 % 1000 / 8.0, i / 15000) END AS price, (i * 7 % 501)::float4 AS weight
FROM generate_series(1, 40000) i;
CREATE TABLE m USING mergetree WITH (order_by = 'i', index_granularity = 2000) AS TABLE h;
ANALYZE h, m;

CREATE TABLE queries (n serial, query text, on_heap text);
INSERT INTO queries (query) VALUES
 ('SELECT DISTINCT ON (few) few, i, name FROM @ ORDER BY few, i DESC'),
 ('SELECT DISTINCT ON (many) many, price, i FROM @ ORDER BY many DESC, price, i'),
 ('SELECT DISTINCT ON (name, few) name, few, score FROM @ ORDER BY name, few, score DESC NULLS LAST'),
 ('SELECT DISTINCT ON (few % 3) few % 3 FROM @'),
 ('SELECT * FROM (SELECT few, i, row_number() OVER (PARTITION BY few ORDER BY score DESC, i) AS r FROM @) s WHERE r <= 3'),
 ('SELECT * FROM (SELECT many, i, row_number() OVER (PARTITION BY many ORDER BY name, i DESC) AS r FROM @) s WHERE r = 2'),
 ('SELECT * FROM (SELECT i, rank() OVER w AS r, dense_rank() OVER w FROM @ WINDOW w AS (PARTITION BY name ORDER BY weight)) s WHERE 20 > r'),
 ('SELECT * FROM (SELECT i, rank() OVER (ORDER BY price DESC) AS r FROM @) s WHERE r <= 5'),
 ('SELECT * FROM (SELECT i, rank() OVER (PARTITION BY few) AS r FROM @) s WHERE r <= 1'),
 ('SELECT * FROM (SELECT few, score, row_number() OVER (PARTITION BY few ORDER BY sum(i) DESC, score) AS r FROM @ GROUP BY 1, 2) s WHERE r <= 2'),
 ('SELECT x, (SELECT sum(i) FROM (SELECT DISTINCT ON (few) i FROM @ WHERE score > x ORDER BY few, weight, i) s) FROM generate_series(1, 3) x'),
 -- These two need the rows that the filter would drop.
 ('SELECT * FROM (SELECT i, row_number() OVER w AS r, lead(i) OVER w FROM @ WINDOW w AS (PARTITION BY few ORDER BY i)) s WHERE r <= 1'),
 ('SELECT * FROM (SELECT i, dense_rank() OVER (PARTITION BY few ORDER BY score) AS r FROM @) s WHERE r <= 2'),
 -- Nothing shows the order of these subqueries.
 ('SELECT name, count(*), sum(score) FROM (SELECT DISTINCT ON (many) name, score FROM @ ORDER BY many, price DESC, i) s GROUP BY name'),
 ('SELECT sum(hashtext(s::text)) FROM (SELECT DISTINCT ON (few, name) * FROM @ ORDER BY name DESC, few, i DESC) s WHERE 1000 / (i - 1) < 9'),
 ('SELECT count(*), sum(b.i) FROM h LEFT JOIN (SELECT DISTINCT ON (many) many, i FROM @ ORDER BY many, i) b ON b.many = h.i'),
 -- It shows here.
 ('SELECT array_agg(i) FROM (SELECT DISTINCT ON (many) i FROM @ ORDER BY many, i) s'),
 -- Workers must be told this limit.
 ('SELECT sum(i) FROM (SELECT i, row_number() OVER (PARTITION BY few ORDER BY i) AS r FROM @) s WHERE r <= (SELECT 3)'),
 -- The inner order decides which row is first.
 ('SELECT DISTINCT ON (few) i FROM (SELECT DISTINCT ON (few, many) * FROM @ ORDER BY few, many DESC, i) s ORDER BY few');

CREATE FUNCTION digest(query text, source text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('SELECT count(*) || '' '' || sum(hashtext(q::text)) FROM (%s) q', replace(query, '@', source)) INTO result;
	RETURN result;
END $$;

CREATE FUNCTION plan_has(query text, pattern text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
	plan text;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT json) ' || replace(query, '@', 'm') INTO plan;
	RETURN regexp_replace(plan, '\s+', ' ', 'g') ~ pattern;
END $$;

UPDATE queries SET on_heap = digest(query, 'h');
SELECT n, plan_has(query, 'MergeTreeGroupTop') AS uses_filter, digest(query, 'm') = on_heap AS agrees FROM queries ORDER BY n;

-- A join must not keep the rows of an earlier limit.  Each of 7 groups has that many.
SELECT x, (SELECT count(*) FROM m JOIN (SELECT i, row_number() OVER (PARTITION BY i % 7 ORDER BY i) AS r FROM m WHERE i < 300) s USING (i)
           WHERE r <= x)
FROM generate_series(1, 3) x;

SET work_mem = '64kB';
SELECT n AS wrong_in_little_memory FROM queries WHERE digest(query, 'm') IS DISTINCT FROM on_heap;
RESET work_mem;

SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT n AS wrong_in_parallel FROM queries WHERE digest(query, 'm') IS DISTINCT FROM on_heap;
SELECT n AS ranked_in_parallel FROM queries WHERE n IN (5, 6, 14, 17, 18) AND plan_has(query, 'Run Condition.*GroupSort", "Parallel Aware": true') ORDER BY n;

SET client_min_messages = warning;
DROP SCHEMA group_top CASCADE;
