-- The digits of numeric quotients, of every size, and of all that is computed from them.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TABLE t (id int, g int, a numeric(18,2), b numeric(18,5), n int8, mixed numeric, odd numeric) :using :with (order_by = 'id', index_granularity = 512)
;
-- The second half lies at the edges of groups of four digits, where a quotient's scale changes.
INSERT INTO t SELECT k, k % 5, x / 100.0, nullif(y, 0) / 100000.0, nullif(x, 0), nullif(round(y % 100000 / 7.0, k % 4), 0),
	CASE k % 700 WHEN 1 THEN 'NaN' WHEN 2 THEN 1e50 WHEN 3 THEN NULL WHEN 4 THEN 1e-40 ELSE k END
FROM generate_series(1, 6000) k, LATERAL (SELECT
	CASE WHEN k <= 3000 THEN hashint8extended(k, 1) >> 5 + k % 58 ELSE (10::numeric ^ (k % 18))::int8 + k / 18 % 3 - 1 END,
	CASE WHEN k <= 3000 THEN hashint8extended(k, 2) >> 5 + k % 53 ELSE (10::numeric ^ (k % 17))::int8 + k / 54 % 3 - 1 END) v (x, y);
CREATE VIEW queries AS SELECT format('SELECT %L', e) AS label,
	format('SELECT sum(hashtext(id || '' '' || v)), count(v) FROM (SELECT id, %s AS v FROM t OFFSET 0) q', e) AS by_row,
	format('SELECT g, sum(%1$s), avg(%1$s), count(%1$s), sum(%1$s) FILTER (WHERE id %% 3 = 0) FROM t GROUP BY 1 ORDER BY 1', e) AS summed,
	format('SELECT max(%1$s), sum(%1$s), min(%1$s) FROM t WHERE id %% 7 > 0', e) AS with_extremes
FROM string_to_table(btrim($list$
a / b
b / n
n / mixed
a / 7
1 / b
a / odd
a / (a - 0.01)
100 * (a / b) - 1
a / b / mixed + b / n * odd
a / b * (b / n)
mixed / 8.0 / b
a / b % 3
round(a / b * 100, 2) + floor(1 - b / n)
(a / b + 1)::numeric(9, 3)
(mixed / 3 * 2)::int + (b / n * 2)::float8::numeric
abs(a / b) + sqrt(abs(b / n))
(a / b > mixed)::int + (odd / 3 <= b / n)::int * 2
CASE WHEN a / b > 1 THEN a / b ELSE b / n END
$list$, E'\n'), E'\n') e;
TABLE queries \gexec
SELECT count(*), sum(v) FROM (SELECT avg(a) v FROM t GROUP BY id / 3 HAVING avg(a) > 1000 AND avg(n) * 3 <> avg(b)) q;
SELECT count(*), sum(v), max(v) FROM (SELECT avg(mixed) v, avg(odd) w FROM t GROUP BY id / 3) q WHERE w < 5000;
SELECT id / 7, avg(b) FROM t GROUP BY 1 ORDER BY 2 DESC NULLS LAST, 1 LIMIT 3;
-- Variances are quotients too, and deviations their roots at the same scale.
SELECT format('SELECT sum(hashtext(q::text)) FROM (SELECT id / %s, var_pop(%2$s), stddev(%2$s), stddev_pop(%2$s) FROM t GROUP BY 1) q', size, e)
FROM unnest('{2, 9}'::int[]) size, unnest(ARRAY['a', 'b', 'n', 'id % 4 / 2', 'id % 97 * 0.000000001', 'mixed::numeric(9, 3) * b']) e \gexec
SELECT sum(hashtext(q::text)) FROM (SELECT id % 1500, sum(CASE WHEN id < 2000 THEN mixed WHEN id < 4000 THEN a / b ELSE a / 100.0 END) FROM t GROUP BY 1) q;
