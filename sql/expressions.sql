-- Expressions give heap's values and errors, and the common ones run in kernels.
CREATE SCHEMA expressions;
SET search_path = expressions;
SET timezone = 'Europe/Berlin';
SET max_parallel_workers_per_gather = 0;
\pset format unaligned
\pset tuples_only on

CREATE TABLE plain AS
SELECT id, (id % 7 - 3)::int2 AS small, nullif(id * 1000, 5000) AS whole, id * 4000000000000000 AS big,
	id / 8::float8 AS real, (id * 1.37 - 500)::numeric(8, 2) AS price, round(id / 3.0, id % 4) AS mixed,
	date '2024-01-01' + id / 3 AS day, timestamptz '2024-03-25' + id * interval '5 h 1.5 s' AS instant,
	(ARRAY['0', '12', 'x', NULL])[1 + id % 4] AS code,
	'https://' || (ARRAY['www.', ''])[1 + id % 2] || 'Site' || id || '.example/a_b/' || repeat('z', id % 140) AS url,
	jsonb_build_object('k', id % 5, 'o', jsonb_build_object('s', 'v' || id)) AS doc
FROM generate_series(1, 2000) id;
CREATE TABLE columnar (LIKE plain) USING mergetree WITH (order_by = 'id', index_granularity = 512);
INSERT INTO columnar TABLE plain;
SELECT FROM mergetree.optimize('columnar');

CREATE FUNCTION outcome(source text, expression text, condition text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('WITH q AS MATERIALIZED (SELECT id, %s AS v FROM %I WHERE %s) '
		'SELECT md5(string_agg(q::text, '','' ORDER BY id)) FROM q', expression, source, condition) INTO result;
	RETURN result;
EXCEPTION WHEN OTHERS THEN
	RETURN 'error: ' || SQLERRM;
END $$;

-- Who evaluates the expression, and whether the answer is heap's.
CREATE FUNCTION try(expression text, condition text = 'true') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	expected text := outcome('plain', expression, condition);
	found text := outcome('columnar', expression, condition);
	plan text;
BEGIN
	EXECUTE format('EXPLAIN (VERBOSE, FORMAT JSON) SELECT FROM columnar WHERE (%s) IS NULL AND %s', expression, condition) INTO plan;
	RETURN format('%s: %s, %s', expression,
		CASE WHEN plan !~ 'MergeTreeScan' THEN 'NOT VECTORIZED' WHEN plan ~ 'Without Vector Kernel' THEN 'PostgreSQL' ELSE 'kernel' END,
		CASE WHEN found IS DISTINCT FROM expected THEN format('DIFFERS: %s for %s', found, expected)
			WHEN expected LIKE 'error%' THEN expected ELSE 'same' END);
END $$;

CREATE FUNCTION try_all(expressions text) RETURNS SETOF text LANGUAGE sql
AS $$ SELECT try(line) FROM string_to_table(btrim(expressions, E'\n'), E'\n') line $$;

-- Values.
SELECT try_all($$
whole * small + id / 7 - id % 5
real * 2.5 / (id + 1)
price * (1 - mixed) + 0.125
price / mixed
price * big
round(price / 7, 3)
floor(extract(epoch FROM instant) / 300) * 300
price::int + real::int
price::float8
price BETWEEN -0.005 AND 17.5
day < timestamp '2024-02-01 12:00'
small IN (1, 2) OR whole NOT IN (1000, 2000, 3000, 4000, 90000000)
(small, code) IN ((1, '0'), (2, 'x'), (3, '12'), (0, '0'), (-1, 'x'))
CASE WHEN price < 0 THEN 'debt' WHEN price < 100 THEN 'low' END
CASE small WHEN 1 THEN price ELSE 0 END
coalesce(nullif(mixed, 1), 0.5)
greatest(price, mixed, 0)
whole IS DISTINCT FROM 3000
date_trunc('hour', instant)
date_trunc('week', instant, 'America/Sao_Paulo')
date_bin('90 minutes', instant, '2024-01-01 00:07')
extract(hour FROM instant AT TIME ZONE 'Asia/Kathmandu')
extract(isodow FROM day)
instant::date - day
instant + interval '1 month 1 day'
instant - timestamptz '2024-06-01' > interval '3 days'
to_char(instant, 'YYYY-MM')
url LIKE '%e1_.example%\_b/zz%'
url ILIKE '%SITE12%'
lower(url) LIKE ANY (ARRAY['%site7.%', '%/zzz'])
url ~ '(Site|Place)[0-9]{2}\.'
regexp_replace(url, '^https://(www\.)?([A-Za-z]+)\d*\..*$', '\2:\1')
substring(url FROM '/(z+)$')
upper(split_part(url, '/', 3)) || length(url) || substr(url, 9, 5)
concat(code, '-', id)
(doc ->> 'k')::int + length(doc -> 'o' ->> 's')
doc @> '{"k": 3}' AND doc ? 'o'
doc @> '{"o": {"s": "v7"}}' OR doc #>> '{o,s}' = 'v9' OR (doc['k'])::int = 2
price / 100.0 * (1 + whole / 1000.0) / 8
(price / 7)::float8 + (price / 3)::float4
round((real / 5)::numeric, 2) + (real / 3)::numeric
width_bucket(price, -100, 900, 8) + width_bucket(real, 0, 200, 16)
power(real, 2) + exp(-real) + sin(radians(real))
to_char(instant, 'Dy, FMDDth Mon YYYY "at" HH12:MI:SS.MS am')
(instant AT TIME ZONE 'UTC') AT TIME ZONE 'America/New_York'
instant + small * interval '1 month 1 day'
age(instant, day)
extract(day FROM instant - to_timestamp(whole * 800.5))
day <= instant
concat_ws(', ', code, price, whole) || format('<%s>', id) || lpad(id::text, 3, '0')
substring(url FROM '//(.*?)\.') || (regexp_match(url, '\m(Site)([0-9]+)'))[2]
(string_to_array(url, '/'))[5]
md5(code)
(ARRAY[id, whole])[small]
id IN (SELECT p.whole FROM plain p)
code NOT IN (SELECT p.code FROM plain p WHERE p.code < '2')
whole NOT IN (SELECT p.id FROM plain p WHERE p.id < 0)
price IN (SELECT p.mixed FROM plain p)
$$);

-- Errors.
SELECT try_all($$
small * 20000::int2
whole * whole
big * 2
id / small
price / small
round(price / small, 1)
real / small
real * 1e307
sqrt(real - 5)
price::numeric(4, 2)
big::int
code::int
(doc -> 'o')::int
power(real - 5, 0.5)
day + 2147000000
date_trunc('fortnight', instant)
extract(hour FROM day)
instant AT TIME ZONE 'Mars/Olympus'
substr(url, 1, small)
split_part(url, '/', small)
url LIKE '%\'
url ~ '(a'
$$);

-- What may fail sees only the rows that reach it.
SELECT try_all($$
CASE WHEN small <> 0 THEN id / small END
CASE WHEN code <> 'x' THEN code::int ELSE -1 END
small = 0 OR id / small > 5
coalesce(id, id / small)
CASE WHEN id > 0 THEN 1 ELSE (SELECT 1 / min(p.small * p.small) FROM plain p) END
$$);
SELECT try('code::int', $$code <> 'x'$$);
SELECT try('id', $$small <> 0 AND id / small > 5$$);

-- A pattern on which backtracking explodes still ends.
SELECT try($$url ~ '(z+z+)+y?\d$'$$);

-- Operands that are used several times do not multiply with nesting.
SELECT right(try(repeat('greatest(nullif(', 40) || 'id' ||
	(SELECT string_agg(format(', %s), small + %s)', 50 * n, n), '') FROM generate_series(1, 40) n)), 12);

-- Patterns, sets and remembered results follow a parameter from scan to scan.
SELECT n,
	(SELECT array[count(*) FILTER (WHERE url LIKE '%e' || n || '%'), count(*) FILTER (WHERE small = ANY (ARRAY[n, 0])),
				  sum(ascii(md5(code || n))), count(*) FILTER (WHERE id NOT IN (SELECT p.id * n FROM plain p))] FROM columnar) =
	(SELECT array[count(*) FILTER (WHERE url LIKE '%e' || n || '%'), count(*) FILTER (WHERE small = ANY (ARRAY[n, 0])),
				  sum(ascii(md5(code || n))), count(*) FILTER (WHERE id NOT IN (SELECT p.id * n FROM plain p))] FROM plain)
FROM generate_series(1, 3) n;

-- A kernel needs the privilege to call the function that it stands for.
BEGIN;
CREATE ROLE regress_expressions;
GRANT USAGE ON SCHEMA expressions TO regress_expressions;
GRANT SELECT ON columnar TO regress_expressions;
REVOKE EXECUTE ON FUNCTION lower(text) FROM PUBLIC;
SET ROLE regress_expressions;
SELECT count(*) FROM columnar WHERE lower(url) LIKE '%site1%';
ROLLBACK;

SET client_min_messages = warning;
DROP SCHEMA expressions CASCADE;
