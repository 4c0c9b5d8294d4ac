-- Table options: how they are stored, and what a wrong one is told.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE FUNCTION options(regclass) RETURNS text LANGUAGE sql
	AS $$SELECT array_to_string(reloptions, ' | ') FROM pg_class WHERE oid = $1$$;

CREATE TABLE t (a int, "B c" text, ts timestamptz, j json, gone bool) USING mergetree
WITH (fillfactor = 70, order_by = 'A desc nulls last, (lower("B c")), "B c" COLLATE "C" NULLS FIRST',
	partition_by = 'a%10', ttl = $$ts + interval '3 months'$$, bloom_filter = '"B c",a',
	index_granularity = 64, compression = zstd, compression_level = 5, max_delay_to_insert = '250ms',
	toast.autovacuum_enabled = off);
SELECT options('t');

-- Heap's options and ours change side by side.
ALTER TABLE t SET (autovacuum_enabled = off, max_delay_to_insert = 0.5), RESET (fillfactor, ttl);
ALTER TABLE t RESET (compression, compression_level, bloom_filter, toast.autovacuum_enabled);
ALTER TABLE t SET (order_by = '(a, ts)', toast.vacuum_truncate = off);
SELECT options('t'), options(reltoastrelid) FROM pg_class WHERE oid = 't'::regclass;

-- Thresholds change without locking readers or writers out.
BEGIN;
ALTER TABLE t SET (parts_to_delay_insert = 5, fillfactor = 50);
SELECT mode FROM pg_locks WHERE relation = 't'::regclass AND pid = pg_backend_pid() AND mode <> 'AccessShareLock';
ROLLBACK;

ALTER TABLE t SET (oder_by = 'a');
ALTER TABLE t SET (fillfactor = 1);
ALTER TABLE t SET (engine = 'collapsing');
ALTER TABLE t SET (compression = 'gzip');
ALTER TABLE t SET (index_granularity = 0);
ALTER TABLE t SET (index_granularity = 1048577);
ALTER TABLE t SET (parts_to_throw_insert = 'many');
ALTER TABLE t SET (max_delay_to_insert = '1 MB');
ALTER TABLE t SET (order_by = 'a', order_by = 'ts');
ALTER TABLE t SET (order_by);
ALTER TABLE t RESET (order_by = 'a');
ALTER TABLE t SET (order_by = 'nothing');
ALTER TABLE t SET (order_by = 'j');
ALTER TABLE t SET (order_by = 'a,');
ALTER TABLE t SET (order_by = 'a LIMIT 1');
ALTER TABLE t SET (order_by = 'a; DROP TABLE t');
ALTER TABLE t SET (order_by = '1');
ALTER TABLE t SET (order_by = 'ctid');
ALTER TABLE t SET (order_by = 't');
ALTER TABLE t SET (order_by = 'sum(a)');
ALTER TABLE t SET (order_by = '(SELECT a)');
SELECT format('ALTER TABLE t SET (order_by = %L)', string_agg('a + ' || g, ',')) FROM generate_series(1, 33) g \gexec
ALTER TABLE t SET (partition_by = 'random()');
ALTER TABLE t SET (partition_by = $$date_trunc('month', ts)$$);
ALTER TABLE t SET (partition_by = 'a, ts');
ALTER TABLE t SET (partition_by = 'a DESC');
ALTER TABLE t SET (ttl = 'a');
ALTER TABLE t SET (ttl = 'greatest(ts, now())');
ALTER TABLE t SET (bloom_filter = 'a + 1');
ALTER TABLE t SET (version_column = 'ts');
ALTER TABLE t SET (engine = 'replacing', order_by = '');
ALTER TABLE t SET (engine = 'replacing', version_column = 'j');
ALTER TABLE t SET (engine = 'replacing', deleted_column = 'a');
SELECT options('t');

CREATE TABLE h (a int) USING heap WITH (order_by = 'a');
CREATE TABLE h (a int) USING heap;
ALTER TABLE h SET (order_by = 'a');
ALTER TABLE t SET ACCESS METHOD heap, SET (order_by = 'a');

-- The primary key is the default sort key, and is written down.
CREATE TABLE keyed (a int, "B" int, PRIMARY KEY ("B", a)) USING mergetree;
CREATE TABLE alike (LIKE keyed INCLUDING ALL) USING mergetree;
CREATE TABLE unsorted (a int PRIMARY KEY) USING mergetree WITH (order_by = '');
CREATE TABLE later USING mergetree AS SELECT 1000 - g AS a FROM generate_series(1, 500) g;
ALTER TABLE later ADD PRIMARY KEY (a);
SELECT options('keyed'), options('alike'), options('unsorted'), options('later');
SELECT count(*), min(a) FROM later WHERE a < 600;
ALTER TABLE keyed SET (order_by = 'a');
ALTER TABLE keyed RESET (order_by);
SELECT options('keyed');

-- Options precede the first row, however the table is made.
SET default_table_access_method = mergetree;
CREATE TABLE made WITH (partition_by = 'g % 3') AS SELECT g FROM generate_series(1, 900) g;
CREATE MATERIALIZED VIEW viewed WITH (partition_by = 'g % 2') AS TABLE made;
REFRESH MATERIALIZED VIEW viewed;
DO $$BEGIN EXECUTE $e$EXPLAIN ANALYZE CREATE TABLE explained WITH (partition_by = 'g / 500') AS TABLE made$e$; END$$;
RESET default_table_access_method;
SELECT table_name, partition_id, rows FROM mergetree.partitions
WHERE table_name::text IN ('made', 'viewed', 'explained') ORDER BY table_name::text, 2;

-- A key that is not safe beside parallel workers keeps them out of the query.
CREATE FUNCTION guarded(int) RETURNS int LANGUAGE plpgsql IMMUTABLE
	AS 'BEGIN RETURN 1 / ($1 % 2); EXCEPTION WHEN division_by_zero THEN RETURN 0; END';
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL maintenance_work_mem = '1MB';
CREATE TABLE source USING heap AS SELECT g FROM generate_series(1, 60000) g;
CREATE MATERIALIZED VIEW unsafe USING mergetree WITH (order_by = 'guarded(g)') AS TABLE source;
REFRESH MATERIALIZED VIEW unsafe;
SELECT count(*) FROM unsafe;
ROLLBACK;
DROP FUNCTION guarded;

-- A partition's id is the same in any session, and tells NULL from "NULL".
SET DateStyle = German;
CREATE TABLE days USING mergetree WITH (partition_by = 'd') AS SELECT date '2026-03-04' AS d FROM made;
RESET DateStyle;
CREATE TABLE words USING mergetree WITH (partition_by = 'w')
AS SELECT w FROM made, unnest(ARRAY[NULL, 'NULL', repeat('x', 100), repeat('x', 101)]) w;
SELECT left(partition_id, 48), rows FROM mergetree.partitions WHERE table_name::text IN ('days', 'words')
ORDER BY partition_id COLLATE "C";

-- A partitioned table's options are the template for its new partitions.
CREATE TABLE parent (a int, b int) PARTITION BY RANGE (a) USING mergetree WITH (order_by = 'b', index_granularity = 16);
CREATE TABLE p1 PARTITION OF parent FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF parent FOR VALUES FROM (10) TO (20) WITH (order_by = 'a');
CREATE TABLE p3 PARTITION OF parent FOR VALUES FROM (20) TO (30) USING heap;
ALTER TABLE parent SET (index_granularity = 32);
ALTER TABLE parent RENAME b TO c;
CREATE TABLE p4 PARTITION OF parent FOR VALUES FROM (30) TO (40) PARTITION BY LIST (a);
CREATE TABLE p41 PARTITION OF p4 DEFAULT;
SELECT relname, amname, options(c.oid) FROM pg_partition_tree('parent') p
JOIN pg_class c ON c.oid = p.relid LEFT JOIN pg_am m ON m.oid = c.relam AND p.isleaf ORDER BY 1;

-- Options name a user's objects in full, follow them, and keep them from being dropped.
CREATE SCHEMA lib;
CREATE FUNCTION lib.bucket(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 / 10; END';
CREATE TYPE lib.mood AS ENUM ('sad', 'glad');
SET search_path = public, lib;
CREATE TABLE custom (a int, m mood) USING mergetree WITH (partition_by = 'bucket(a)', order_by = $$m = 'sad'$$);
RESET search_path;
DROP FUNCTION lib.bucket;
ALTER FUNCTION lib.bucket RENAME TO tens;
ALTER TYPE lib.mood RENAME VALUE 'sad' TO 'blue';
ALTER SCHEMA lib RENAME TO library;
ALTER TYPE library.mood SET SCHEMA public;
SELECT options('custom');
CREATE FUNCTION library.lower(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT $1';
ALTER TABLE t SET (order_by = 'lower("B c")');
SET search_path = library, pg_catalog, public;
ALTER TABLE t SET (index_granularity = 8);
RESET search_path;
DROP FUNCTION library.lower;
INSERT INTO custom SELECT g % 20, 'blue' FROM generate_series(1, 400) g;
SELECT partition_id, rows FROM mergetree.partitions WHERE table_name = 'custom'::regclass ORDER BY 1;
ALTER TABLE custom RESET (partition_by, order_by);
DROP FUNCTION library.tens;

DROP MATERIALIZED VIEW viewed;
DROP TABLE t, h, keyed, alike, unsorted, later, made, explained, days, words, parent, custom;
DROP TYPE mood;
DROP SCHEMA library;
DROP FUNCTION options;
