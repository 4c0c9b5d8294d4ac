-- A volatile function in a filter's subquery runs once for each row, after the rows before it were changed.
\pset format unaligned
\pset tuples_only on
CREATE TABLE t (id int, g int) :using :with (order_by = 'g')
;
INSERT INTO t SELECT i, 1000 - i FROM generate_series(1, 200) i;
CREATE FUNCTION rows_left() RETURNS bigint VOLATILE LANGUAGE plpgsql
  AS 'BEGIN RETURN (SELECT count(*) FROM t WHERE g > 0); END';
CREATE SEQUENCE calls;
SELECT 1 FROM t WHERE (SELECT nextval('calls') + id) > 0 LIMIT 1;
SELECT currval('calls');
UPDATE t SET g = 0 WHERE (SELECT rows_left() + id * 0) > 100;
SELECT rows_left();
DELETE FROM t WHERE g > 0 AND EXISTS (SELECT WHERE rows_left() + id * 0 > 6);
SELECT rows_left();
