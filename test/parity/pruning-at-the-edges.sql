-- Filters that parts can prove or rule out, at the ends of their types and through casts.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
SET timezone = 'America/Havana';
CREATE TABLE t (id int, d date, o oid, f float8, n numeric, s text, c char(4), z timestamptz)
:using :with (order_by = 'd DESC NULLS LAST, f NULLS FIRST, s DESC', index_granularity = 8)
;
INSERT INTO t
SELECT g, (ARRAY['-infinity', '0044-03-15 BC', '2020-11-01', '2021-01-01', 'infinity', NULL])[1 + g % 6]::date,
       g * 14000000::bigint, (ARRAY['NaN', '-0', '0', '-Infinity', NULL])[1 + g % 5]::float8,
       (ARRAY['NaN', '1.0', '1.00', 'Infinity'])[1 + g / 80]::numeric, repeat('x', 300) || g % 7, g % 3 || ' ',
       timestamptz '2020-10-31 12:00+00' + g * interval '7 min'
FROM generate_series(1, 300) g;
CREATE VIEW filters AS SELECT
  format('SELECT %L, count(*), sum(id), right(min(s), 2), right(max(s), 2) FROM t WHERE %s', p, p) AS yes,
  format('SELECT count(*), sum(id) FROM t WHERE NOT (%s)', p) AS no,
  format('SELECT md5(ARRAY(SELECT (d, f + 0, s) FROM t WHERE %s ORDER BY d NULLS FIRST, f DESC NULLS LAST, s LIMIT 40)::text)', p) AS backward
FROM string_to_table($list$
extract(year FROM d) <= 9223372036854775807
extract(year FROM d) >= -9223372036854775808
extract(year FROM d) > 9223372036854775807
extract(year FROM d) < -9223372036854775808
extract(year FROM d) <> 9223372036854775807
extract(year FROM d) > -9223372036854775808
extract(year FROM d) < 1
o::int / 10 < 0
o::int::bigint > 5
o > 3000000000
d = timestamptz '2020-11-01 04:00+00'
d >= timestamptz '2020-11-01 05:00+00'
date_trunc('day', z) = '2020-11-01 05:00+00'
date_trunc('hour', z) = '2020-11-01 04:00+00'
d IN ('infinity', '2021-01-01') AND f IN (0, 'NaN')
d = 'infinity' AND f > '-Infinity'::real
d IS NULL AND f = 0 AND s > repeat('x', 300) || 3
(d, f) < ('2021-01-01', 0)
(d = 'infinity' AND d = '2021-01-01') OR (d = '-infinity' AND d = '-infinity')
s = repeat('x', 300)
s LIKE repeat('x', 300) || '3%'
n = 1 OR n > 'Infinity'
c = '1'
c::text LIKE '1 %'
$list$, E'\n') p WHERE p <> '';
TABLE filters \gexec
\if :heap
\else
SELECT mergetree.optimize('t', final => true) \g /dev/null
\endif
TABLE filters \gexec
DELETE FROM t WHERE id % 11 = 0;
INSERT INTO t SELECT id + 1000, d, o, f, n, s, c, z FROM t WHERE id % 13 = 0;
TABLE filters \gexec
