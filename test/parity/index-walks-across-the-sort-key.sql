-- An index whose order is not the table's gives each row its own values, as do changes made through it.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE TABLE t (id int PRIMARY KEY, site int, price numeric, kind text, token uuid, ratio float4, tags int[], gone int, wide text)
  :using :with (order_by = 'site, id', index_granularity = 150)
;
INSERT INTO t SELECT g, g * 7 % 23, CASE g % 50 WHEN 0 THEN NULL WHEN 1 THEN 0.125 ELSE g END
  + CASE WHEN g = 999 THEN numeric 'NaN' ELSE 0 END, CASE WHEN g % 9 > 0 THEN 'kind ' || g % 5 END, md5(g::text)::uuid,
  g / 8.0, CASE WHEN g > 1000 THEN ARRAY[g] END, g, repeat(md5(g::text), 3) FROM generate_series(1, 3000) g;
ALTER TABLE t DROP gone, ADD later text DEFAULT 'added';
SET enable_sort = off;
CREATE VIEW digest AS SELECT count(*), md5(string_agg(walk::text, '')) FROM (SELECT * FROM t ORDER BY id OFFSET 0) walk;
TABLE digest;
BEGIN;
INSERT INTO t (id, site) SELECT g, 0 FROM generate_series(1, 3300, 3) g
  ON CONFLICT (id) DO UPDATE SET price = t.price + 1, kind = t.kind || t.later;
TABLE digest;
DELETE FROM t WHERE price % 4 < 2;
TABLE digest;
COMMIT;
SET work_mem = '64kB';
CREATE TABLE many (id int PRIMARY KEY, site int) :using :with (order_by = 'site')
;
INSERT INTO many SELECT g, g % 101 FROM generate_series(1, 12000) g;
DELETE FROM many WHERE id % 10 > 0;
SELECT count(*), sum(id) FROM many;
-- Ranges of ctid, as export tools use them, take each row once whatever their bounds' offsets.
SET enable_seqscan = off;
SELECT bound, (SELECT count(*) FROM many WHERE ctid < bound) + (SELECT count(*) FROM many WHERE ctid >= bound),
  (SELECT count(*) FROM many WHERE ctid <= bound) = (SELECT count(*) FROM many WHERE ctid::text::tid <= bound),
  (SELECT count(*) FROM many WHERE ctid >= bound) = (SELECT count(*) FROM many WHERE ctid::text::tid >= bound)
FROM unnest('{"(0,0)","(5,0)","(5,1)","(4,256)","(4,257)","(9,65535)","(4294967295,0)"}'::tid[]) bound;
