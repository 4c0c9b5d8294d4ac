-- Each change is made to a mergetree table and to a heap twin, which must stay equal.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE TABLE twin (id int PRIMARY KEY, k int, s varchar(10), ts timestamp, extra int) USING heap;
INSERT INTO twin SELECT g, g * 7919 % 100 - 50, 's' || g % 13, timestamp '2026-01-01' + g * interval '1 hour', g
FROM generate_series(1, 3000) g;
CREATE TABLE t (LIKE twin INCLUDING ALL) USING heap;
INSERT INTO t TABLE twin;

-- Runs a statement on both tables, with the options on t alone.
CREATE FUNCTION change(statement text, options text DEFAULT '') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	before oid := pg_relation_filenode('t');
	differing bigint;
BEGIN
	EXECUTE format(statement, 't') || options;
	IF statement <> 'ALTER TABLE %s ' THEN
		EXECUTE format(statement, 'twin');
	END IF;
	EXECUTE 'SELECT count(*) FROM ((TABLE t EXCEPT ALL TABLE twin) UNION ALL (TABLE twin EXCEPT ALL TABLE t)) d'
	INTO differing;
	RETURN format('%s differ, %s: %s', differing,
		CASE before WHEN pg_relation_filenode('t') THEN 'kept' ELSE 'rewritten' END,
		(SELECT array_to_string(reloptions, ' | ') FROM pg_class WHERE oid = 't'::regclass));
END
$$;
CREATE VIEW partitions AS SELECT string_agg(partition_id, ' ' ORDER BY partition_id COLLATE "C")
FROM mergetree.partitions WHERE table_name = 't'::text::regclass;

SELECT change('ALTER TABLE %s ', $$SET ACCESS METHOD mergetree, SET (order_by = 'k, s', index_granularity = 32)$$);
SELECT change('UPDATE %s SET k = k + 1 WHERE id %% 100 = 0');
SELECT change('ALTER TABLE %s ', $$SET (order_by = 'k, s', bloom_filter = 'extra')$$);
SELECT change('ALTER TABLE %s ', $$SET (order_by = 's DESC, k', partition_by = 'id / 1000')$$);
TABLE partitions;
SELECT change('ALTER TABLE %s ADD added int DEFAULT 4', $$, SET (order_by = 'added, s, k')$$);
SELECT change('ALTER TABLE %s RENAME k TO "Key"');
SELECT change('INSERT INTO %s (id, "Key") VALUES (-1, -1)');

-- A new label keeps the rows; a new order does not.
SELECT change('ALTER TABLE %s ALTER s TYPE text');
SELECT change('ALTER TABLE %s ALTER "Key" TYPE oid');
SELECT (SELECT count(*) FROM t WHERE "Key" > 100), (SELECT count(*) FROM twin WHERE "Key" > 100);
SELECT change('INSERT INTO %s (id, s, extra) VALUES (-2, ''s77'', 3)');
SELECT change('ALTER TABLE %s ALTER s TYPE int USING substr(s, 2)::int + extra + added, DROP extra, ADD fresh text DEFAULT ''f''');
SELECT change('ALTER TABLE %s ALTER s TYPE json USING to_json(s)');

-- Options lose what reads a dropped column.
SELECT change('ALTER TABLE %s DROP added');
SELECT (SELECT count(*) FROM t WHERE s < 50), (SELECT count(*) FROM twin WHERE s < 50);
SELECT mergetree.optimize('t', final => true);
SELECT change('ALTER TABLE %s ', $$SET (partition_by = 'extract(month FROM ts)')$$);
TABLE partitions;
SELECT change('ALTER TABLE %s DROP ts');
TABLE partitions;
CREATE DOMAIN label AS text;
SELECT change('ALTER TABLE %s ADD l label DEFAULT ''x''', $$, SET (order_by = 'l, s', partition_by = 'l')$$);
SET client_min_messages = warning;
DROP DOMAIN label CASCADE;
RESET client_min_messages;
SELECT change('INSERT INTO %s (id) VALUES (-3)');
TABLE partitions;

BEGIN;
SELECT change('ALTER TABLE %s ', $$SET (partition_by = 'id % 2')$$);
SAVEPOINT before;
SELECT change('ALTER TABLE %s ', $$SET (partition_by = '1 / id - 1 / (id - 7)')$$);
ROLLBACK TO before;
TABLE partitions;
ROLLBACK;
TABLE partitions;

-- Keys and indexes come along, in both directions.
INSERT INTO t (id) VALUES (5);
SELECT change('ALTER TABLE %s SET (fillfactor = 80)', ', SET ACCESS METHOD heap');
INSERT INTO t (id) VALUES (5);
SELECT change('ALTER TABLE %s ', 'SET ACCESS METHOD mergetree');
SELECT * FROM mergetree.check_table('t');

-- Children and typed tables change with their parent.
CREATE TYPE pair AS (a int, b int);
CREATE TABLE typed OF pair USING mergetree WITH (order_by = 'a');
CREATE TABLE parent (a int, b int) USING heap;
CREATE TABLE child () INHERITS (parent) USING mergetree WITH (order_by = 'a, b');
INSERT INTO typed SELECT g, -g FROM generate_series(1, 300) g;
INSERT INTO child TABLE typed;
INSERT INTO child VALUES (301, -301);
ALTER TYPE pair ALTER ATTRIBUTE a TYPE text CASCADE;
ALTER TYPE pair RENAME ATTRIBUTE a TO z CASCADE;
ALTER TABLE parent ALTER b TYPE numeric USING b / 2.0;
ALTER TABLE parent DROP a;
SELECT reloptions FROM pg_class WHERE oid IN ('typed'::regclass, 'child'::regclass) ORDER BY relname;
SELECT max(z), (SELECT sum(b)::int FROM parent) FROM typed;

-- A composite key sorts differently once a field is gone.
CREATE TYPE point3 AS (x int, y int, z int);
CREATE TABLE places (p point3) USING mergetree WITH (order_by = 'p', partition_by = '(p).z', index_granularity = 8);
INSERT INTO places SELECT (g, -g, 0)::point3 FROM generate_series(1, 300) g;
ALTER TYPE point3 DROP ATTRIBUTE z;
ALTER TYPE point3 DROP ATTRIBUTE x;
SELECT count(*) FROM places WHERE p < '(-200, 0)'::point3;
DROP TABLE places;
DROP TYPE point3;

-- A conversion shows how far it has come.
CREATE FUNCTION watch(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
	IF n = 10000 THEN
		RAISE NOTICE '%', (SELECT (relid::regclass, phase, heap_tuples_written > 5000)
			FROM pg_stat_progress_cluster WHERE pid = pg_backend_pid());
	END IF;
	RETURN n;
END
$$;
CREATE TABLE long USING heap AS SELECT generate_series(1, 10000) AS n;
ALTER TABLE long SET ACCESS METHOD mergetree, ALTER n TYPE bigint USING watch(n);
SELECT count(*) FROM pg_stat_progress_cluster WHERE pid = pg_backend_pid();
DROP TABLE long;
DROP FUNCTION watch;

-- Event triggers hear of a change of options.
CREATE FUNCTION announce() RETURNS event_trigger LANGUAGE plpgsql
	AS $$BEGIN RAISE NOTICE '%', (SELECT object_identity FROM pg_event_trigger_ddl_commands()); END$$;
CREATE EVENT TRIGGER announce ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION announce();
ALTER TABLE t SET (index_granularity = 100);
DROP EVENT TRIGGER announce;
DROP FUNCTION announce;

-- A table that leaves its engine keeps the rows that it showed.
CREATE TABLE stock (k int, version int, v text) USING mergetree WITH (order_by = 'v DESC');
INSERT INTO stock VALUES (1, 2, 'b');
INSERT INTO stock VALUES (1, 1, 'c'), (2, 1, 'a');
INSERT INTO stock VALUES (2, 1, 'z');
SELECT mergetree.optimize('stock', final => true);
ALTER TABLE stock SET (engine = 'replacing', order_by = 'k', version_column = 'version');
SELECT * FROM stock ORDER BY k;
ALTER TABLE stock DROP version;
ALTER TABLE stock DROP k;
INSERT INTO stock VALUES (1, 3, 'new');
SET mergetree.final = off;
ALTER TABLE stock RESET (engine, version_column);
SELECT * FROM stock ORDER BY k;
ALTER TABLE stock SET (engine = 'summing');
INSERT INTO stock VALUES (1, 10, 'new');
ALTER TABLE stock SET ACCESS METHOD heap;
RESET mergetree.final;
SELECT * FROM stock ORDER BY k;

DROP VIEW partitions;
DROP TABLE t, twin, typed, child, parent, stock;
DROP TYPE pair;
DROP FUNCTION change;
