-- Variance, correlation, percentiles, and sums of intervals and quotients equal heap's.
CREATE SCHEMA statistics;
SET search_path = statistics;
\pset format unaligned
\pset tuples_only on

CREATE TABLE plain AS
SELECT id, id % 3 AS few, id / 4 AS many, nullif(hashint4(id) % 1000, 7) AS whole, hashint8extended(id, 1) AS big,
	round(hashint4(-id) % 100000 / 8.0, id % 4) AS mixed, hashint4(id + 1) / 1024::float8 AS real,
	CASE id % 3000 WHEN 0 THEN 'NaN' WHEN 1 THEN '-Infinity' ELSE id % 50 - 20.5 END::float8 AS special,
	timestamp '2024-01-01' + hashint4(id) * interval '1 ms' AS moment,
	nullif(id % 11, 3) * interval '1 mon -2 days 5.5 s' AS span
FROM generate_series(1, 4500) id;
CREATE TABLE columnar (LIKE plain) USING mergetree WITH (order_by = 'id', index_granularity = 1024);
INSERT INTO columnar TABLE plain;
SELECT FROM mergetree.optimize('columnar');
ANALYZE columnar;

CREATE FUNCTION outcome(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('WITH q AS MATERIALIZED (%s) SELECT md5(string_agg(q::text, '','' ORDER BY q::text)) FROM q', query)
	INTO result;
	RETURN result;
EXCEPTION WHEN OTHERS THEN
	RETURN 'error: ' || SQLERRM;
END $$;

-- The aggregate over three groups, and over a thousand.
CREATE FUNCTION try(aggregate text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	query text;
	key text;
	plan text;
	expected text;
BEGIN
	FOREACH key IN ARRAY '{few, many}'::text[] LOOP
		query := format('SELECT %s, %s FROM @ GROUP BY 1', key, aggregate);
		EXECUTE 'EXPLAIN (FORMAT JSON) ' || replace(query, '@', 'columnar') INTO plan;
		expected := outcome(replace(query, '@', 'plain'));
		IF plan !~ 'MergeTreeAggregate' THEN
			RETURN 'NOT VECTORIZED by ' || key;
		ELSIF outcome(replace(query, '@', 'columnar')) IS DISTINCT FROM expected THEN
			RETURN 'DIFFERS by ' || key;
		END IF;
	END LOOP;
	RETURN CASE WHEN expected LIKE 'error%' THEN expected ELSE 'same' END;
END $$;

-- Running sums of floats depend on the order of rows, so those are rounded.
CREATE VIEW cases AS SELECT line, try(line) FROM string_to_table(btrim($$
var_pop(whole), var_samp(mixed::numeric(12, 3)), stddev(whole), stddev_pop(mixed::numeric(8, 1) * 2 - id)
stddev(big), var_pop(big & (1::int8 << 63)), variance(mixed / 7), stddev(nullif(special, '-Infinity')::numeric(5, 1))
variance(9e131071 + few) FILTER (WHERE id < 20)
count(DISTINCT (whole, span)), count(DISTINCT (mixed, few)) FILTER (WHERE id > 9)
stddev(real)::float4, var_pop(real::float4)::float4, stddev(special)::float4
corr(real, whole)::float4, regr_slope(real, id)::float4, covar_pop(special, real)::float4
var_pop(real * 1e300)
sum(span), avg(span), min(span), max(span)
avg(big), avg(mixed), sum(mixed / 7), avg(whole / 100.0), sum(big * mixed)
percentile_cont(0.5) WITHIN GROUP (ORDER BY real), percentile_cont(0.99) WITHIN GROUP (ORDER BY real DESC)
percentile_cont('{0, 0.0002, 0.3, 1}'::float8[]) WITHIN GROUP (ORDER BY special)
percentile_disc(0.5) WITHIN GROUP (ORDER BY big), percentile_disc(0) WITHIN GROUP (ORDER BY moment DESC)
percentile_disc('{0.25, 0.75}'::float8[]) WITHIN GROUP (ORDER BY whole) FILTER (WHERE id % 5 > 1)
$$, E'\n'), E'\n') line;

SET max_parallel_workers_per_gather = 0;
TABLE cases;

-- The same when states are set aside, and when they pass between processes.
SET work_mem = '64kB';
SELECT * FROM cases WHERE try <> 'same';
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT * FROM cases WHERE try <> 'same';

SET client_min_messages = warning;
DROP SCHEMA statistics CASCADE;
