-- Indexes of every kind find the same rows through changes, merges and VACUUM.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TABLE t (id int PRIMARY KEY, k int, tags int[], span int4range, body text)
:using :with (order_by = 'k', partition_by = 'id % 3', index_granularity = 256)
;
CREATE INDEX ON t USING hash (k);
CREATE INDEX ON t USING gin (tags);
CREATE INDEX ON t USING gist (span);
CREATE INDEX ON t USING brin (k);
CREATE INDEX ON t (length(body)) WHERE k < 500;
CREATE FUNCTION found_by_indexes() RETURNS text LANGUAGE sql SET enable_seqscan = off AS $$
	SELECT concat_ws(' ',
		(SELECT (count(*), sum(k)) FROM t WHERE id BETWEEN 100 AND 9000),
		(SELECT (count(*), sum(id)) FROM t WHERE k = 77),
		(SELECT (count(*), sum(id)) FROM t WHERE k BETWEEN 100 AND 200),
		(SELECT (count(*), sum(id)) FROM t WHERE tags @> '{3}'),
		(SELECT (count(*), sum(id)) FROM t WHERE span @> 5000),
		(SELECT (count(*), max(md5(body))) FROM t WHERE length(body) > 100 AND k < 500))
$$;
CREATE PROCEDURE settle(heap boolean) LANGUAGE plpgsql AS $$
BEGIN
	IF NOT heap THEN
		PERFORM mergetree.optimize('t', final => true);
	END IF;
END $$;
INSERT INTO t SELECT g, g * 7919 % 1000, ARRAY[g % 5, g % 11], int4range(g, g + 50), 'b' || g
FROM generate_series(1, 10000) g;
INSERT INTO t VALUES (10001, 77, '{3}', '[1,9999)', repeat('wide', 50000));
SELECT found_by_indexes();
UPDATE t SET k = 77, body = body || repeat('x', 200) WHERE id % 50 = 1;
DELETE FROM t WHERE id % 7 = 0;
BEGIN;
INSERT INTO t SELECT g, 77, '{3}' FROM generate_series(20001, 21000) g;
DELETE FROM t WHERE id < 5000;
ROLLBACK;
SELECT found_by_indexes();
CALL settle(:heap);
SELECT found_by_indexes();
VACUUM (FREEZE) t;
SELECT found_by_indexes();

-- VACUUM leaves an entry for each row and no more, and no old xid.
SELECT reltuples FROM pg_class WHERE relname IN ('t', 't_pkey');
SELECT age(relfrozenxid) < 20 FROM pg_class WHERE relname = 't';
INSERT INTO t SELECT g, 77 FROM generate_series(7, 10000, 7) g;
INSERT INTO t SELECT g, 77 FROM generate_series(20001, 21000) g;
INSERT INTO t VALUES (8, 0);
REINDEX TABLE CONCURRENTLY t;
SELECT found_by_indexes();

-- A bitmap too large for memory keeps only block numbers.
CREATE TABLE big (id int) :using;
INSERT INTO big SELECT generate_series(1, 300000);
CREATE INDEX ON big ((id % 100));
DELETE FROM big WHERE id % 1000 = 1;
SET work_mem = '64kB';
SET enable_seqscan = off;
SET enable_indexscan = off;
SELECT count(*), sum(id) FROM big WHERE id % 100 = 1;

-- An update that checks xmin misses a row that has changed, even after merges.
RESET ALL;
CALL settle(:heap);
SELECT xmin AS seen FROM t WHERE id = 1 \gset
UPDATE t SET k = 1 WHERE id = 1;
CALL settle(:heap);
UPDATE t SET k = 2 WHERE id = 1 AND xmin::text = :'seen' RETURNING id;
SELECT k FROM t WHERE id = 1;

-- One row by its key comes from the index, even while the table has no parts.
CREATE TABLE fresh (id int PRIMARY KEY, v int) :using;
EXPLAIN (COSTS OFF) UPDATE fresh SET v = 1 WHERE id = 1;
