-- drop_partition and mutate, against DELETE and UPDATE on a heap twin.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse
CREATE TABLE twin (id int PRIMARY KEY, p int, n int NOT NULL CHECK (n < 1000000), s varchar(6), d numeric(8, 2), ts timestamptz) USING heap;
CREATE TABLE t (LIKE twin INCLUDING ALL) USING mergetree WITH (partition_by = 'p', index_granularity = 64, bloom_filter = 's');
SELECT mergetree.stop_merges('t');
CREATE PROCEDURE on_both(statement text) LANGUAGE plpgsql
	AS $$BEGIN EXECUTE format(statement, 't'); EXECUTE format(statement, 'twin'); END$$;
CREATE PROCEDURE mutate(set text, "where" text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	PERFORM mergetree.mutate('t', set, "where");
	EXECUTE format('UPDATE twin SET %s WHERE %s', set, coalesce("where", 'true'));
END
$$;
-- Scans, pruning, stored summaries and lookups by index must all agree.
CREATE FUNCTION differences() RETURNS SETOF text LANGUAGE plpgsql AS $f$
DECLARE
	query text;
	ours text;
	theirs text;
BEGIN
	FOREACH query IN ARRAY ARRAY[
		$$SELECT md5(string_agg(x::text, '' ORDER BY id)) FROM %s x$$,
		$$SELECT (count(*), count(s), min(n), max(n), sum(n), sum(d))::text FROM %s$$,
		$$SELECT count(*) FROM %s WHERE n > 5000$$,
		$$SELECT count(*) FROM %s WHERE s = 'new'$$,
		$$SELECT count(*) FROM %s WHERE s IS NULL$$,
		$$SELECT md5(string_agg((SELECT x::text FROM %s x WHERE id = g), '' ORDER BY g)) FROM generate_series(1, 300) g$$]
	LOOP
		EXECUTE format(query, 't') INTO ours;
		EXECUTE format(query, 'twin') INTO theirs;
		IF ours IS DISTINCT FROM theirs THEN
			RETURN NEXT format('%s: %s, not %s', query, ours, theirs);
		END IF;
	END LOOP;
END
$f$;
CREATE VIEW pending AS SELECT command FROM mergetree.mutations
WHERE table_name = 't'::text::regclass AND mutation_id IS NOT NULL ORDER BY mutation_id;

CALL on_both($$INSERT INTO %s SELECT g, nullif(g %% 4, 3), g, 's' || g %% 7, g / 4.0 FROM generate_series(1, 2000) g$$);
CALL on_both('INSERT INTO %s VALUES (2001, 1, 1), (2002, 2, 2)');
CALL on_both('DELETE FROM %s WHERE id %% 50 = 0');

BEGIN;
SELECT mergetree.drop_partition('t', '0');
SELECT count(*) FROM t WHERE p = 0;
ROLLBACK;
SELECT differences();
SELECT mergetree.drop_partition('t', '1'), mergetree.drop_partition('t', 'NULL');
DELETE FROM twin WHERE p = 1 OR p IS NULL;
SELECT differences();
-- The dropped rows' keys are free again.
CALL on_both('INSERT INTO %s VALUES (1, 1, 1), (2001, 2, 1)');
SELECT mergetree.drop_partition('t', '9');
SELECT mergetree.drop_partition('twin', '1');

-- Only deleted rows would divide by zero.
CALL mutate('n = n * 10 + 50 / (id % 50), d = n / 3.0', 'id > 100');
CALL mutate($$s = CASE WHEN n > 9000 THEN 'new' END$$, $$s IN ('s1', 's2')$$);
CALL on_both($$INSERT INTO %s SELECT g, 0, g, 's1' FROM generate_series(3000, 3300) g$$);
CALL on_both('UPDATE %s SET n = n + 1 WHERE id %% 30 = 0');
CALL on_both('ALTER TABLE %s ADD added int DEFAULT 3');
CALL mutate($$ts = now() - interval '1 day', added = added + id$$);
TABLE pending;
SELECT differences();
CALL on_both('ALTER TABLE %s RENAME d TO renamed');
CALL on_both('ALTER TABLE %s RENAME renamed TO d');
SELECT mergetree.optimize('t', '0', final => true);
SELECT differences();
SELECT mergetree.optimize('t', final => true);
TABLE pending;
SELECT differences();

BEGIN;
SELECT mergetree.mutate('t', 'n = 0');
SELECT max(n) FROM t;
ROLLBACK;

-- Each sees what the same transaction did just before.
BEGIN;
CALL on_both($$INSERT INTO %s SELECT g, g %% 2 + 4, g FROM generate_series(4000, 4200) g$$);
CALL on_both('UPDATE %s SET d = 1 WHERE id %% 3 = 0');
CALL mutate('n = n + 5');
CALL on_both('UPDATE %s SET d = 2 WHERE id %% 5 = 0');
CALL on_both($$INSERT INTO %s SELECT g, 5, g FROM generate_series(5000, 5200) g$$);
SELECT mergetree.drop_partition('t', '5') >= 301;
DELETE FROM twin WHERE p = 5;
SELECT differences();
COMMIT;

-- A mutation is written before what it reads can change.
CALL mutate('n = added');
CALL on_both('ALTER TABLE %s DROP added');
CALL mutate('n = n + length(s)', 's IS NOT NULL');
CALL on_both('ALTER TABLE %s ALTER s TYPE text');
CREATE FUNCTION twice(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 2 * $1; END';
CALL mutate('n = twice(n)');
DROP FUNCTION twice;
TABLE pending;
SELECT differences();

SELECT mergetree.mutate('t', 'n = 1 / (id - 2)');
SELECT mergetree.mutate('t', 'n = NULL', 'id = 2');
SELECT mergetree.mutate('t', 'n = 1000000', 'id = 2');
SELECT mergetree.mutate('t', 'd = 1e9');
SELECT mergetree.mutate('t', $$n = 'x'::text$$);
SELECT mergetree.mutate('t', 'nothing = 1');
SELECT mergetree.mutate('t', 'n = 1, n = 2');
SELECT mergetree.mutate('t', 'n = 1 WHERE id = 2');
SELECT mergetree.mutate('t', 'n = 1', 'true; DROP TABLE t');
SELECT mergetree.mutate('t', 'n = 1', 'id');
SELECT mergetree.mutate('t', 'n = (SELECT 1)');
SELECT mergetree.mutate('t', 'n = random()');
SELECT mergetree.mutate('t', 'n = DEFAULT');
SELECT mergetree.mutate('t', 'id = 1');
SELECT mergetree.mutate('t', 'p = 1');
SELECT mergetree.mutate('t', NULL);
CREATE INDEX partial ON t (id) WHERE n > 0;
SELECT mergetree.mutate('t', 'n = 1');
CREATE TRIGGER quiet BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
SELECT mergetree.mutate('t', 'd = 1');
CREATE ROLE regress_writer;
GRANT ALL ON t TO regress_writer;
SET ROLE regress_writer;
SELECT mergetree.mutate('t', 'd = 1');
SELECT mergetree.drop_partition('t', '0');
RESET ROLE;
SELECT differences();
SELECT * FROM mergetree.check_table('t');

-- Dropping the newest version of a key does not bring an older one back.
CREATE TABLE stock (k int, day int) USING mergetree
WITH (engine = 'replacing', order_by = 'k', version_column = 'day', partition_by = 'day');
INSERT INTO stock VALUES (1, 1), (2, 1);
INSERT INTO stock VALUES (1, 2);
SELECT mergetree.drop_partition('stock', '2');
TABLE stock;

-- A partition is a value, however that was spelt when its parts were written.
CREATE TABLE scales (n numeric) USING mergetree WITH (partition_by = 'n');
INSERT INTO scales SELECT 1.0 FROM generate_series(1, 600);
INSERT INTO scales VALUES (1.00), (2);
SELECT mergetree.drop_partition('scales', '1.0');
TABLE scales;
CREATE TYPE stage AS ENUM ('current', 'next');
CREATE TABLE stages (s stage) USING mergetree WITH (partition_by = 's');
SELECT mergetree.stop_merges('stages');
INSERT INTO stages SELECT 'current' FROM generate_series(1, 600);
ALTER TYPE stage RENAME VALUE 'current' TO 'past';
ALTER TYPE stage RENAME VALUE 'next' TO 'current';
INSERT INTO stages SELECT 'current' FROM generate_series(1, 700);
BEGIN;
SELECT mergetree.drop_partition('stages', 'past');
ROLLBACK;
SELECT mergetree.optimize('stages', final => true);
SELECT count(*) FROM stages WHERE s = 'current';
SELECT partition_id, rows FROM mergetree.partitions WHERE table_name = 'stages'::regclass ORDER BY 1;

-- A row of fields is cast to its column's type, as in UPDATE.
CREATE TYPE pair AS (x int, y int);
ALTER TABLE scales ADD p pair;
SELECT mergetree.mutate('scales', 'p = ROW(n, 3)');
TABLE scales;
SELECT mergetree.mutate(0, 'n = 1');

DROP VIEW pending;
DROP TABLE t, twin, stock, scales, stages;
DROP TYPE stage, pair;
DROP ROLE regress_writer;
DROP ROUTINE on_both, mutate, differences;
