-- Dates, numerics, text, jsonb and IN at the edges of what their kernels accept.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TABLE t (id int, z timestamptz, d date, n numeric, m numeric(12, 3), s text, c char(6), j jsonb, o oid, q "char", v interval) :using :with (order_by = 'id', index_granularity = 64)
;
INSERT INTO t SELECT g,
  (ARRAY[timestamptz '2011-12-29 00:00Z', '1883-11-17 00:00Z', '2018-11-03 00:00Z', '2400-03-10 00:00Z'])[g / 128 % 4 + 1] + g % 128 * interval '37 min 1.0005 s',
  date '2011-12-01' + g % 70,
  CASE WHEN g % 13 > 0 THEN round((g - 250) / 8.0, g % 4) END,
  (g - 250) * 0.125,
  (ARRAY['ab', 'aab,b', '', 'abab,,c', U&'\00E9ab\0130', U&'\212Aab', E'a\nb', 'ABc ', NULL])[g % 9 + 1],
  (ARRAY['ab', '', ' a'])[g % 3 + 1],
  (ARRAY['{"a": 1.0}', '{"a": 1e3, "b": null}', '["a"]', '"a"', '{"": -0, "a": {"b": [1]}}', '{"a": "x", "b": [1.50]}', NULL])[g % 7 + 1]::jsonb,
  (4294967295 - g % 20)::oid, (g % 256 - 128)::"char", (g - 250) * interval '1 day -0.25 s'
FROM generate_series(0, 511) g;
-- As a grouping key, an expression is computed in batches.
CREATE VIEW digests AS SELECT
  format('SELECT %L, md5(string_agg(format(''%%L'', e), '','' ORDER BY id)) FROM (SELECT id, %s AS e FROM t GROUP BY 1, 2) groups', e, e) AS digest
FROM string_to_table($list$
date_trunc('day', z)
date_trunc('hour', z)
date_trunc('week', z, 'Asia/Kathmandu')
z::date
z::time
z::timestamp::timestamptz
z + interval '1 month -1 day'
z - interval '1 day'
d::timestamptz
d = timestamptz '2011-12-31'
d < timestamptz '2011-12-30 12:00'
date_bin('7 min', z, timestamptz '2020-01-01 00:00:01')
extract(milliseconds FROM z)
date_part('epoch', z)
date_part('epoch', v)
extract(epoch FROM v)
to_char(z, 'FMDay IYYY-IW')
to_char(z, 'FMFMIW')
round(n, -1)
round(n / 7, 3)
ceil(n / -0.3)
(m / 3)::numeric(8, 2)
n % 0.7
n * m - n
m / nullif(n, 0)
n::int
greatest(n, m)
n IN (1.50, -2, 0.125)
substr(s, -1, 4)
right(s, -2)
split_part(s, ',', -2)
concat(c, id % 2 = 0, s, n)
s ILIKE '%k%'
lower(s) LIKE '%i%'
c LIKE 'ab_%'
substring(s FROM '(ab|a)b*')
regexp_replace(s, 'a*', '<\&>', 'g')
regexp_replace(s, '(a)?(b*)$', '\2\1\3\\')
j ->> 'a'
j ->> ''
j -> 'b'
j ? 'a'
j @> '{"a": 1}'
o IN (4294967295, 4294967290)
o IN (SELECT (4294967295 - g)::oid FROM generate_series(1, 9) g)
q IN ((-100)::"char", 'a')
q NOT IN (SELECT g::"char" FROM generate_series(-120, 5) g)
c IN (SELECT 'ab  '::char(4) UNION ALL SELECT NULL)
id = 3 OR 5 = ANY (ARRAY(SELECT generate_series(1, 4)))
id <> ALL (ARRAY(SELECT generate_series(1, 0)))
id <> ANY ('{3}')
s LIKE ALL ('{a%}')
CASE WHEN id > 3 THEN 5 = ANY (ARRAY[id, 2]) END
$list$, E'\n') e WHERE e <> '';
SET timezone = 'Pacific/Apia';
SELECT * FROM digests \gexec
SET timezone = 'America/Sao_Paulo';
SELECT * FROM digests WHERE digest ~ '\m[zd]\M' \gexec
