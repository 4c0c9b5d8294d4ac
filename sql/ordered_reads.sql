-- Many overlapping parts, read in parallel and in both directions, give heap's rows.
CREATE SCHEMA ordered_reads;
SET search_path = ordered_reads;

-- Load 0 has every key, and each of 60 small loads after it meets all the others.
CREATE TABLE h AS
SELECT load, k / 50 AS a, 'b' || k % 50 AS b, (k + load) % 1000 AS v
FROM generate_series(0, 60) load, generate_series(load, 29999, CASE load WHEN 0 THEN 1 ELSE 53 END) k;
CREATE TABLE plain (LIKE h) USING mergetree WITH (order_by = 'a, b', index_granularity = 32);
CREATE TABLE latest (LIKE h) USING mergetree WITH (order_by = 'a, b', index_granularity = 32, engine = 'replacing');
CREATE TABLE touched (LIKE h) USING mergetree WITH (order_by = 'a, b', index_granularity = 512, engine = 'summing');
SELECT count(mergetree.stop_merges(t)) FROM unnest('{plain,latest,touched}'::regclass[]) t;
CREATE INDEX ON h (load);
DO $$
BEGIN
	FOR n IN 0 .. 60 LOOP
		INSERT INTO plain SELECT * FROM h WHERE load = n;
		INSERT INTO latest SELECT * FROM h WHERE load = n;
		INSERT INTO touched SELECT * FROM h WHERE load = n AND n <= 1;
	END LOOP;
END $$;
SELECT table_name, count(*) FROM mergetree.parts
WHERE active AND table_name = ANY ('{plain,latest,touched}'::regclass[]) GROUP BY 1 ORDER BY 1;

CREATE TABLE plain_on_heap AS SELECT a, b, v FROM h;
CREATE TABLE latest_on_heap AS SELECT DISTINCT ON (a, b) a, b, v FROM h ORDER BY a, b, load DESC;
CREATE TABLE touched_on_heap AS SELECT a, b, sum(v)::int AS v FROM h WHERE load <= 1 GROUP BY a, b;
ANALYZE plain, latest, touched;

-- The keys in their order, and all the values in any.
CREATE FUNCTION digest(source text, rest text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('SELECT %s || sum(hashtext(a || b || v)) FROM (SELECT a, b, v FROM %s %s OFFSET 0) s',
				   CASE WHEN rest LIKE '%ORDER%' THEN 'md5(string_agg(a || b, '',''))' ELSE '''''' END, source, rest)
	INTO result;
	RETURN result;
END $$;

CREATE FUNCTION has_in_plan(query text, node text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
	plan text;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan;
	RETURN strpos(plan, node) > 0;
END $$;

CREATE TABLE cases AS
SELECT source, rest, digest(source || '_on_heap', rest) AS on_heap
FROM unnest('{plain,latest,touched}'::text[]) source,
	 unnest(ARRAY['WHERE v % 7 < 5', 'ORDER BY a, b', 'WHERE a > 99 ORDER BY a DESC, b DESC']) rest;

SET enable_sort = off;
SET enable_incremental_sort = off;
SET max_parallel_workers_per_gather = 0;
SELECT source, rest FROM cases WHERE digest(source, rest) IS DISTINCT FROM on_heap;

SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET cpu_operator_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT source, rest, digest(source, rest) = on_heap AS agrees,
	   has_in_plan(format('SELECT a, b, v FROM %s %s', source, rest), 'Gather') AS parallel,
	   has_in_plan(format('SELECT a, b, v FROM %s %s', source, rest), 'Scan Direction') AS in_key_order
FROM cases;

-- Beyond what work_mem allows, granules are held in slices.
SET max_parallel_workers_per_gather = 0;
SET work_mem = '1MB';
CREATE TABLE crowd_on_heap AS SELECT k / 9 AS a, 'b' || k % 9 AS b, k % 1000 AS v FROM generate_series(1, 119999) k;
CREATE TABLE crowd (LIKE crowd_on_heap, p int) USING mergetree
WITH (order_by = 'a, b', partition_by = 'p', engine = 'replacing');
INSERT INTO crowd SELECT a, b, -1, (v + 1) % 40 FROM crowd_on_heap WHERE v % 7 = 0;
SELECT count(mergetree.stop_merges('crowd'));
INSERT INTO crowd SELECT *, v % 40 FROM crowd_on_heap;
DELETE FROM crowd WHERE a = 500;
DELETE FROM crowd_on_heap WHERE a = 500;
SELECT rest, digest('crowd', rest) = digest('crowd_on_heap', rest) AS agrees FROM cases WHERE source = 'plain';
BEGIN;
DECLARE merging NO SCROLL CURSOR FOR SELECT * FROM crowd ORDER BY a, b;
MOVE 60000 IN merging;
SELECT sum(total_bytes) < 8e6 AS bounded FROM pg_backend_memory_contexts WHERE name = 'mergetree reader';
COMMIT;
SET max_parallel_workers_per_gather = 2;
SELECT digest('crowd', 'ORDER BY a, b') = digest('crowd_on_heap', 'ORDER BY a, b') AS agrees_in_parallel;

-- Parts from before a table had its key are sorted by the scan only if they fit.
CREATE TABLE keyed_late (id int) USING mergetree;
SELECT count(mergetree.stop_merges('keyed_late'));
INSERT INTO keyed_late SELECT -k FROM generate_series(1, 60000) k;
ALTER TABLE keyed_late ADD PRIMARY KEY (id);
ALTER TABLE keyed_late DROP CONSTRAINT keyed_late_pkey;
SELECT has_in_plan('SELECT * FROM keyed_late ORDER BY id', 'Scan Direction') AS in_little_memory;
SET work_mem = '64MB';
SELECT has_in_plan('SELECT * FROM keyed_late ORDER BY id', 'Scan Direction') AS in_enough;

SET client_min_messages = warning;
DROP SCHEMA ordered_reads CASCADE;
