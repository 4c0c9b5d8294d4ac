-- optimize, the views and backpressure, with background merges stopped.
CREATE TABLE m (k int, g int, v text) USING mergetree
	WITH (order_by = 'k', partition_by = 'g', index_granularity = 256);
CREATE TABLE m_twin (LIKE m) USING heap;
CREATE VIEW m_differences AS
	SELECT count(*) FROM ((TABLE m EXCEPT ALL TABLE m_twin) UNION ALL (TABLE m_twin EXCEPT ALL TABLE m)) d;
CREATE VIEW m_partitions AS
	SELECT partition_id, active_parts, rows, deleted_rows, merge_state, cause
	FROM mergetree.partitions WHERE table_name = 'm'::regclass ORDER BY 1;
CREATE PROCEDURE on_both(command text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format(command, 'm');
	EXECUTE format(command, 'm_twin');
END $$;
SELECT mergetree.stop_merges('m');

-- A large insert is a part in each partition, and so is each small transaction.
CALL on_both('INSERT INTO %s SELECT i * 7 %% 30000, i %% 2, md5(i::text) FROM generate_series(1, 30000) i');
CALL on_both('INSERT INTO %s VALUES (5, 0, ''one'')');
BEGIN;
CALL on_both('INSERT INTO %s VALUES (6, 0, ''two''), (NULL, NULL, NULL)');
SAVEPOINT s;
CALL on_both('INSERT INTO %s VALUES (7, 0, ''three'')');
COMMIT;
BEGIN;
CALL on_both('INSERT INTO %s VALUES (8, 0, ''undone'')');
ROLLBACK;
SELECT mergetree.optimize('m');
CALL on_both('INSERT INTO %s VALUES (9, 0, ''four'')');
CALL on_both('INSERT INTO %s VALUES (10, 0, ''five''), (11, 0, ''six''), (12, 1, ''seven'')');
CALL on_both('DELETE FROM %s WHERE k BETWEEN 100 AND 199');
TABLE m_partitions;
SELECT partition_id, form, rows, deleted_rows FROM mergetree.parts
WHERE table_name = 'm'::regclass AND active ORDER BY 1, 2, 3;
SELECT kind, rows FROM mergetree.mutations WHERE table_name = 'm'::regclass;

-- optimize is transactional, and a cursor keeps the parts that it began with.
BEGIN;
DECLARE c CURSOR FOR SELECT count(*) = (SELECT count(*) FROM m_twin) AS same FROM m;
CALL on_both('DELETE FROM %s WHERE k < 50');
SELECT mergetree.optimize('m', final => true);
TABLE m_partitions;
TABLE m_differences;
FETCH c;
ROLLBACK;
TABLE m_partitions;
TABLE m_differences;

-- One partition; then all, where only final rewrites a lone part.
SELECT mergetree.optimize('m', '0');
TABLE m_partitions;
CALL on_both('UPDATE %s SET v = ''new'' WHERE k IS NULL');
SELECT mergetree.optimize('m');
CALL on_both('DELETE FROM %s WHERE k %% 1000 = 1');
SELECT mergetree.optimize('m');
TABLE m_partitions;
SELECT mergetree.optimize('m', final => true);
TABLE m_partitions;
TABLE m_differences;
SELECT count(*) FROM mergetree.mutations WHERE table_name = 'm'::regclass;
SELECT column_name, compressed_bytes > 0 AS stored, uncompressed_bytes > 0 AS measured,
	encodings IS NOT NULL AS encoded
FROM mergetree.columns WHERE table_name = 'm'::regclass;
SELECT engine, order_by, partition_by, partitions, active_parts, merges_stopped,
	rows = (SELECT count(*) FROM m_twin) AS rows_agree, write_amplification > 1 AS rewritten
FROM mergetree.tables WHERE table_name = 'm'::regclass;
SELECT DISTINCT event FROM mergetree.part_log
WHERE table_name = 'm'::regclass AND event <> 'remove' ORDER BY 1;

-- More parts than one merge has the memory for.
CREATE TABLE wide (k int, v text) USING mergetree WITH (order_by = 'k');
SELECT mergetree.stop_merges('wide');
SELECT 'INSERT INTO wide SELECT i, repeat(md5(i::text), 2) FROM generate_series(1, 10000) i'
FROM generate_series(1, 5) \gexec
SET mergetree.merge_memory = '1MB';
SELECT mergetree.optimize('wide');
RESET mergetree.merge_memory;
SELECT rows, level > 1 AS in_rounds FROM mergetree.parts WHERE table_name = 'wide'::regclass AND active;
SELECT count(*) AS out_of_order FROM (SELECT k < lag(k) OVER () AS back FROM wide) s WHERE back;

-- Mistakes.
SELECT mergetree.optimize('m', 'nowhere');
SELECT mergetree.optimize('m_twin');
SELECT mergetree.stop_merges(NULL);
BEGIN READ ONLY;
SELECT mergetree.optimize('m');
ROLLBACK;

-- Changing needs the owner, and looking needs the right to every row.
CREATE ROLE regress_mt_visitor;
CREATE VIEW m_visible AS
	SELECT (SELECT count(*) > 0 FROM mergetree.parts WHERE table_name = 'm'::regclass) AS parts,
		(SELECT count(*) > 0 FROM mergetree.partitions WHERE table_name = 'm'::regclass) AS partitions,
		(SELECT count(*) > 0 FROM mergetree.columns WHERE table_name = 'm'::regclass) AS columns,
		(SELECT count(*) > 0 FROM mergetree.part_log WHERE table_name = 'm'::regclass) AS part_log,
		(SELECT count(*) > 0 FROM mergetree.tables WHERE table_name = 'm'::regclass) AS tables;
GRANT SELECT ON m_visible TO PUBLIC;
SET ROLE regress_mt_visitor;
TABLE m_visible;
SELECT mergetree.optimize('m');
SELECT mergetree.start_merges('m');
\set VERBOSITY terse
SELECT * FROM mergetree.diagnose('m');
\set VERBOSITY default
RESET ROLE;
GRANT SELECT ON m TO regress_mt_visitor;
SET ROLE regress_mt_visitor;
TABLE m_visible;
RESET ROLE;
ALTER TABLE m ENABLE ROW LEVEL SECURITY;
GRANT pg_monitor TO regress_mt_visitor;
SET ROLE regress_mt_visitor;
TABLE m_visible;
RESET ROLE;

-- Backpressure holds one partition, and counts only other transactions' parts.
CREATE TABLE b (k int, g int) USING mergetree
	WITH (order_by = 'k', partition_by = 'g', parts_to_delay_insert = 2, parts_to_throw_insert = 4,
		max_delay_to_insert = '20ms', max_parts_in_total = 7, max_partitions_per_insert_block = 3);
SELECT mergetree.stop_merges('b');
INSERT INTO b VALUES (1, 0);
INSERT INTO b SELECT i, 0 FROM generate_series(1, 20000) i;
INSERT INTO b VALUES (3, 0);
BEGIN;
INSERT INTO b VALUES (4, 0);
INSERT INTO b VALUES (5, 0);
COMMIT;
INSERT INTO b VALUES (6, 0);
\echo :LAST_ERROR_SQLSTATE
INSERT INTO b SELECT i, 0 FROM generate_series(1, 20000) i;
INSERT INTO b SELECT i, i FROM generate_series(1, 4) i;
INSERT INTO b SELECT i, i FROM generate_series(1, 3) i;
INSERT INTO b VALUES (1, 9);
SELECT active_parts, delayed_inserts, rejected_inserts FROM mergetree.tables WHERE table_name = 'b'::regclass;
SELECT finding FROM mergetree.diagnose('b');

-- A restore and a rewrite are never held.
SET check_function_bodies = off;
SET row_security = off;
INSERT INTO b SELECT i, i % 10 FROM generate_series(1, 20000) i;
RESET check_function_bodies;
RESET row_security;
ALTER TABLE b ALTER k TYPE bigint;
SELECT count(*) FROM b;

-- A row that no fold could place is refused, or it would hold up all that come after it.
CREATE TABLE vetted (k int, g text, at date) USING mergetree
	WITH (order_by = '(1 / k)', partition_by = 'g::int', ttl = 'at');
INSERT INTO vetted VALUES (1, '1', NULL);
INSERT INTO vetted VALUES (0, '1', NULL);
INSERT INTO vetted VALUES (1, 'one', NULL) ON CONFLICT DO NOTHING;
UPDATE vetted SET at = '5874897-01-01';
SELECT mergetree.optimize('vetted');
TABLE vetted;

-- A new ttl is tried on the rows that are there, in parts and in row form.
CREATE TABLE aging (k int, days int) USING mergetree WITH (order_by = 'k');
SELECT count(mergetree.stop_merges('aging'));
INSERT INTO aging SELECT k, k FROM generate_series(0, 19999) k;
INSERT INTO aging VALUES (-1, -1);
ALTER TABLE aging SET (ttl = $$date '2200-01-01' + 1 / days$$);
ALTER TABLE aging SET (ttl = $$date '2200-01-01' + 1 / (days + 1)$$);
ALTER TABLE aging ADD born date DEFAULT '999999-01-01', SET (ttl = 'born');
DELETE FROM aging WHERE k <= 0;
ALTER TABLE aging SET (ttl = $$date '2200-01-01' + 1 / days / (days + 1)$$);
SELECT count(mergetree.optimize('aging', final => true));
SELECT count(*) FROM aging;
DROP TABLE aging;

-- A temporary table is merged by its own session.
CREATE TEMP TABLE scratch (k int) USING mergetree WITH (order_by = 'k', parts_to_throw_insert = 5, parts_to_delay_insert = 5);
DO $$ BEGIN FOR i IN 1..1000 LOOP INSERT INTO scratch VALUES (i); COMMIT; END LOOP; END $$;
DO $$ BEGIN FOR i IN 1..40 LOOP INSERT INTO scratch SELECT generate_series(1, 5000); COMMIT; END LOOP; END $$;
SELECT rows, active_parts < 15 AS few FROM mergetree.tables WHERE table_name = 'scratch'::regclass;

DROP VIEW m_differences, m_partitions, m_visible;
DROP TABLE m, m_twin, wide, b, vetted, scratch;
DROP PROCEDURE on_both;
DROP ROLE regress_mt_visitor;
