-- Deleted rows leave no trace in sums, extremes, groups or errors, however many and wherever they are.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TABLE t (id int, small int2, big int8, price numeric(9, 2), mixed numeric, day date, ratio float8,
  kind text, note text) :using :with (order_by = 'id', index_granularity = 333)
;
INSERT INTO t SELECT g, g % 11, CASE WHEN g % 5 > 0 THEN (g - 1500) * 6000000000000000 END,
  CASE WHEN g > 700 OR g % 97 = 0 THEN g % 1000 / 8.0 END, CASE WHEN g % 97 = 0 THEN 0.125 ELSE g END,
  date '2026-01-01' + g / 100, g / 4.0, CASE WHEN g % 97 = 0 THEN 'doomed' WHEN g % 13 > 0 THEN (g % 3)::text END,
  md5(g::text) FROM generate_series(1, 3000) g;
CREATE VIEW reports AS SELECT query FROM string_to_table($list$
SELECT count(*), count(big), count(price), count(kind), count(note), count(ratio) FROM t
SELECT sum(small), sum(big), sum(price), sum(mixed), avg(price), avg(big), sum(ratio) FROM t
SELECT min(id), max(id), min(big), max(big), min(price), max(price), min(mixed), max(day), min(ratio) FROM t
SELECT sum(price), min(price), sum(mixed), max(id) FROM t WHERE id <= 666
SELECT sum(price), count(*) FROM t WHERE id BETWEEN 100 AND 2500 AND small < 9
SELECT kind, count(*), sum(big), sum(kind::int) FROM t WHERE kind <> 'doomed' GROUP BY 1 ORDER BY 1
SELECT kind, count(*), sum(mixed) FROM t GROUP BY 1 ORDER BY 1
SELECT sum(kind::int) FROM t
SELECT sum(1000 / (id % 97)) FROM t
SELECT count(*), max(note) FROM t WHERE small < 100 AND 1000 / (id % 97) > 20 AND note LIKE '%ab%'
SELECT count(*), min(note) FROM t WHERE note LIKE '%abc%'
SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM t
$list$, E'\n') query WHERE query <> '';
TABLE reports \gexec
DELETE FROM t WHERE id % 97 = 0 OR id IN (1, 333, 334, 3000);
TABLE reports \gexec
BEGIN;
DELETE FROM t WHERE id % 97 = 1;
TABLE reports \gexec
ALTER TABLE t ADD extra int DEFAULT 1;
ROLLBACK;
BEGIN;
ALTER TABLE t ADD extra int DEFAULT 2;
SELECT sum(extra), max(extra) FROM t;
ROLLBACK;
ALTER TABLE t ADD extra int DEFAULT 3;
SELECT sum(extra), max(extra) FROM t;
DELETE FROM t WHERE id % 97 = 2;
TABLE reports \gexec
UPDATE t SET price = 0 WHERE id % 2 = 0 OR id BETWEEN 1000 AND 1700 OR id > 2000 AND id % 9 > 0;
TABLE reports \gexec
