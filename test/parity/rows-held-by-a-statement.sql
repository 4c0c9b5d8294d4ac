-- Rows that a statement still holds in memory are found by triggers, keys, subtransactions and workers.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TABLE t (id int PRIMARY KEY, seen bigint) :using :with (order_by = 'seen, id')
;
CREATE FUNCTION rows_so_far(i int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
	RETURN CASE WHEN i % 700 = 0 THEN (SELECT count(*) FROM t) END;
END $$;
INSERT INTO t SELECT g, rows_so_far(g) FROM generate_series(1, 3000) g;
SELECT * FROM t WHERE seen IS NOT NULL ORDER BY id;

-- A subtransaction that reads the table and then fails must not take the rows with it.
CREATE FUNCTION count_and_fail(i int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	n bigint;
BEGIN
	IF i % 900 = 0 THEN
		INSERT INTO t SELECT -g, 0 FROM generate_series(1, 600) g;
		SELECT count(*) INTO n FROM t;
		RAISE division_by_zero;
	END IF;
	RETURN NULL;
EXCEPTION WHEN division_by_zero THEN
	RETURN n;
END $$;
INSERT INTO t SELECT g, count_and_fail(g) FROM generate_series(3001, 6000) g;
SELECT count(*), sum(id), sum(seen) FROM t;

-- Duplicates within one statement, near and far apart.
INSERT INTO t SELECT least(g, 9000) FROM generate_series(7000, 9001) g;
SET maintenance_work_mem = '1MB';
INSERT INTO t SELECT 10000 + g % 100000 FROM generate_series(0, 100000) g;
INSERT INTO t SELECT 10000 + g, g % 13 FROM generate_series(0, 99999) g;
RESET maintenance_work_mem;
SET enable_seqscan = off;
SELECT count(*), sum(seen) FROM t WHERE id BETWEEN 5000 AND 60000;
RESET enable_seqscan;

-- Each row refers to the one before it, and a trigger changes rows just inserted.
CREATE TABLE chain (id int PRIMARY KEY, parent int REFERENCES chain, children int DEFAULT 0) :using;
CREATE FUNCTION count_child() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	UPDATE chain SET children = children + 1 WHERE id = NEW.parent;
	RETURN NEW;
END $$;
CREATE TRIGGER count_child BEFORE INSERT ON chain FOR EACH ROW EXECUTE FUNCTION count_child();
INSERT INTO chain SELECT g, nullif(g / 2, 0) FROM generate_series(1, 2000) g;
SELECT children, count(*), sum(id) FROM chain GROUP BY 1 ORDER BY 1;
INSERT INTO chain SELECT g, g + 1 FROM generate_series(3000, 4000) g;

-- TIDs that RETURNING shows lead back to the rows.
CREATE TABLE bare (id int) :using :with (order_by = 'id DESC')
;
CREATE TEMP TABLE tids (tid tid, id int) USING heap;
WITH added AS (INSERT INTO bare SELECT generate_series(1, 2000) RETURNING ctid, id)
INSERT INTO tids SELECT * FROM added;
SELECT count(*) FROM tids WHERE id = (SELECT id FROM bare WHERE ctid = tid);

-- A data-modifying WITH that nothing reads runs when the statement finishes.
BEGIN;
WITH unread AS (INSERT INTO bare SELECT generate_series(2001, 4000)) SELECT 1;
DELETE FROM bare WHERE id % 3 = 0;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL parallel_leader_participation = off;
SELECT count(*), sum(id) FROM bare;
PREPARE TRANSACTION 'held';
SELECT count(*) FROM bare;
COMMIT PREPARED 'held';
SELECT count(*), sum(id) FROM bare;

-- An exclusion constraint compares the values of rows that are not yet committed.
CREATE TABLE spans (span int4range, EXCLUDE USING gist (span WITH &&)) :using;
INSERT INTO spans SELECT int4range(g, g + 1 + g / 1500) FROM generate_series(1, 1501) g;
INSERT INTO spans SELECT int4range(g, g + 1) FROM generate_series(1, 1501) g;
SELECT count(*) FROM spans;

-- A statement that is always thought large, and never is, uses up few TIDs.
CREATE TABLE misjudged (id int PRIMARY KEY) :using;
CREATE FUNCTION just(i int) RETURNS SETOF int LANGUAGE plpgsql ROWS 1000 AS 'BEGIN RETURN NEXT i; END';
DO 'BEGIN FOR i IN 1..1000 LOOP INSERT INTO misjudged SELECT just(i); END LOOP; END';
SELECT count(*), max(ctid) < '(6,1)' FROM misjudged;
