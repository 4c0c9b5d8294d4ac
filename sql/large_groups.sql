-- One group far beyond memory: percentiles and ordered aggregates equal heap's, within the limit.
CREATE SCHEMA large_groups;
SET search_path = large_groups;
\pset format unaligned
\pset tuples_only on

-- Two thirds of the rows are one group.  The rest are a few of middling size, and many small ones.
CREATE TABLE plain AS
SELECT id, CASE WHEN id % 3 > 0 THEN 0 WHEN id % 2 = 0 THEN 1 + id % 5 ELSE id / 30 END AS key,
	hashint8extended(id, 1) AS big, nullif(hashint4(id) % 300, 7) AS repeated, 42 AS same,
	CASE WHEN id < 40000 THEN id % 7 WHEN id % 2 = 0 THEN 3 ELSE hashint4(id) END AS drifting,
	CASE id % 500 WHEN 0 THEN 'NaN' WHEN 1 THEN '-Infinity' WHEN 2 THEN 'Infinity' WHEN 3 THEN NULL
		ELSE hashint4(-id) / 1024::float8 END AS special,
	nullif(repeat('x', id % 9) || id % 1000, '0') AS word, round(id % 977 / 8.0, id % 3) AS amount
FROM generate_series(1, 90000) id;
CREATE TABLE columnar (LIKE plain) USING mergetree WITH (order_by = 'id', index_granularity = 1024);
INSERT INTO columnar TABLE plain;
SELECT FROM mergetree.optimize('columnar');
ANALYZE columnar;

CREATE FUNCTION outcome(query text, OUT result text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('WITH q AS MATERIALIZED (%s) SELECT sum(hashtextextended(q::text, 0)) FROM q', query) INTO result;
END $$;

CREATE TABLE cases AS SELECT query, outcome(replace(query, '@', 'plain')) FROM string_to_table(btrim($$
SELECT key, percentile_cont('{0.99, 0, 0.0001, 0.5, 0.5, 0.997, 1}'::float8[]) WITHIN GROUP (ORDER BY special) FROM @ GROUP BY 1
SELECT key, percentile_cont(0.3) WITHIN GROUP (ORDER BY special DESC), percentile_disc(0.5) WITHIN GROUP (ORDER BY big) FROM @ GROUP BY 1
SELECT key, percentile_cont(0.9) WITHIN GROUP (ORDER BY repeated), percentile_disc(0.1) WITHIN GROUP (ORDER BY same) FROM @ GROUP BY 1
SELECT percentile_disc('{0.01, 0.2, 0.5, 0.9}'::float8[]) WITHIN GROUP (ORDER BY drifting DESC) FROM @
SELECT key, same, percentile_disc(0.7) WITHIN GROUP (ORDER BY big) FILTER (WHERE key <> 2) FROM @ GROUP BY ROLLUP (1, 2)
SELECT key, string_agg(word, ',' ORDER BY special DESC, id) FROM @ GROUP BY 1 HAVING length(string_agg(word, '' ORDER BY id)) > 40
SELECT key, array_agg(amount ORDER BY word NULLS FIRST, big) FILTER (WHERE key <> 2) FROM @ GROUP BY ROLLUP (1)
SELECT key, array_agg(DISTINCT big), mode() WITHIN GROUP (ORDER BY word), string_agg(same::text, '' ORDER BY 1) FROM @ GROUP BY 1
$$, E'\n'), E'\n') query;

CREATE FUNCTION aggregate_node(query text, OUT node jsonb) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ' || replace(query, '@', 'columnar') INTO node;
	node := jsonb_path_query_first(node, 'strict $.** ? (@."Custom Plan Provider" == "MergeTreeAggregate")');
END $$;

CREATE VIEW wrong AS SELECT query FROM cases WHERE outcome(replace(query, '@', 'columnar')) IS DISTINCT FROM outcome;

SET max_parallel_workers_per_gather = 0;
TABLE wrong;

-- The least memory that an operator takes is 1 MB.
SET work_mem = '64kB';
TABLE wrong;
SELECT count(*), count(*) FILTER (WHERE (node->>'Peak Memory Usage')::int < 1024) FROM cases, aggregate_node(query) node;

-- Values that repeat need no file.
SELECT column_name, (aggregate_node(format('SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY %s) FROM @', column_name))->>'Disk Usage')::int > 0
FROM unnest('{big, repeated, same}'::text[]) column_name;

SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT bool_and((aggregate_node(query)->'Parallel Aware')::bool) FROM cases;
TABLE wrong;

SET client_min_messages = warning;
DROP SCHEMA large_groups CASCADE;
