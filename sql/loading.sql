-- A load that outgrows maintenance_work_mem writes several parts, but not many small ones.
SET maintenance_work_mem = '1MB';

CREATE VIEW load_source AS
SELECT i AS id, hashint4(i) & 1023 AS k, 'note ' || i % 7 AS note,
       nullif(i % 100, 0) / 4::numeric(5, 2) AS amount
FROM generate_series(1, 60000) i;

CREATE TABLE load_target (LIKE load_source) USING mergetree WITH (order_by = 'k');
SELECT mergetree.stop_merges('load_target');
INSERT INTO load_target TABLE load_source;
SELECT count(*) BETWEEN 5 AND 15 AS several FROM mergetree.parts WHERE table_name = 'load_target'::regclass;
SELECT count(*) FROM (TABLE load_source EXCEPT ALL TABLE load_target) missing;
DROP TABLE load_target;

-- Each sorter's worth touches all 20 partitions, which would make some 200 parts.
CREATE TABLE load_target (LIKE load_source) USING mergetree WITH (order_by = 'k', partition_by = 'k % 20');
SELECT mergetree.stop_merges('load_target');
INSERT INTO load_target TABLE load_source;
SELECT count(DISTINCT partition_id) AS partitions, count(*) <= 60 AS few, sum(rows)
FROM mergetree.parts WHERE table_name = 'load_target'::regclass;
SELECT count(*) FROM (TABLE load_source EXCEPT ALL TABLE load_target) missing;
SELECT count(DISTINCT ctid) FROM load_target;
SELECT * FROM mergetree.check_table('load_target');

-- Waiting rows are seen by a subtransaction of the load, and survive its abort.
CREATE FUNCTION load_peek() RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '%', (SELECT count(*) FROM load_target);
EXCEPTION WHEN raise_exception THEN
    RAISE NOTICE '% rows so far', SQLERRM;
    RETURN true;
END $$;
TRUNCATE load_target;
INSERT INTO load_target SELECT * FROM load_source WHERE CASE WHEN id = 12001 THEN load_peek() ELSE true END;
SELECT count(*) FROM load_target;
SELECT count(*) FROM (TABLE load_source EXCEPT ALL TABLE load_target) missing;
DROP TABLE load_target;

-- Of equal keys the last to arrive wins, whichever partition it waited in.
CREATE TABLE load_target (LIKE load_source) USING mergetree
WITH (order_by = 'k', partition_by = 'id % 20', engine = 'replacing');
INSERT INTO load_target TABLE load_source;
SELECT count(*) AS keys, count(*) FILTER (WHERE id <> latest) AS stale
FROM load_target JOIN (SELECT k, max(id) AS latest FROM load_source GROUP BY k) s USING (k);

DROP TABLE load_target;
DROP VIEW load_source;
DROP FUNCTION load_peek;
