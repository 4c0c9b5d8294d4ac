\pset footer off
SET client_min_messages = warning;
CREATE EXTENSION mergetree;

\echo
\echo Generating :rows page views in a heap table, with a B-tree on (site_id, viewed_at)
CREATE TABLE visits_heap AS
SELECT floor(power(1000, random()))::int AS site_id,
       timestamptz '2026-01-01' + (i::bigint * 7776000 / :rows) * interval '1 second' AS viewed_at,
       (random() * 200000)::bigint AS user_id,
       (ARRAY['DE', 'US', 'BR', 'IN', 'FR', 'JP', 'GB', 'MX'])[floor(power(9, random()))] AS country,
       (ARRAY['/product/', '/blog/', '/search?q=', '/checkout/'])[floor(power(5, random()))]
           || floor(power(20000, random())) AS path,
       floor(power(5000, random()))::int AS load_ms,
       (CASE WHEN random() < 0.03 THEN random() * 200 END)::numeric(10, 2) AS revenue
FROM generate_series(0, :rows - 1) i;
CREATE INDEX ON visits_heap (site_id, viewed_at);

\echo Copying them into a mergetree table:
\echo
\set ECHO queries
CREATE TABLE visits (LIKE visits_heap) USING mergetree WITH (order_by = 'site_id, viewed_at');
INSERT INTO visits SELECT * FROM visits_heap;
\set ECHO none
VACUUM ANALYZE visits, visits_heap;

CREATE TEMP TABLE reports (n serial, report text, query text);
INSERT INTO reports (report, query) VALUES
('revenue by country',
 'SELECT country, count(*) AS views, sum(revenue) AS revenue FROM visits GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3'),
('load time by month',
 $$SELECT date_trunc('month', viewed_at) AS month, round(avg(load_ms), 1) AS load_ms FROM visits GROUP BY 1 ORDER BY 1$$),
('distinct users', 'SELECT count(DISTINCT user_id) AS users FROM visits'),
('top pages', 'SELECT path, count(*) AS views FROM visits GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3'),
('text search', $$SELECT count(*) AS checkouts FROM visits WHERE path LIKE '%checkout%'$$),
('one site, one month',
 $$SELECT count(*) AS views, sum(revenue) AS revenue FROM visits WHERE site_id = 2 AND viewed_at >= '2026-03-01'$$);

-- A query's rows as text, and the best of three times.
CREATE FUNCTION pg_temp.run(query text, OUT answer text, OUT ms numeric) LANGUAGE plpgsql AS $$
DECLARE
    started timestamptz;
BEGIN
    FOR i IN 1..3 LOOP
        started := clock_timestamp();
        EXECUTE format('SELECT array_agg(r)::text FROM (%s) r', query) INTO answer;
        ms := least(ms, 1000 * extract(epoch FROM clock_timestamp() - started));
    END LOOP;
END $$;

-- "read of total", for Parts or Granules.
CREATE FUNCTION pg_temp.reads(query text, unit text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN concat_ws(' of ',
        jsonb_path_query_first(plan, format('$.**."%s Read"', unit)::jsonpath),
        jsonb_path_query_first(plan, format('$.**."%s Total"', unit)::jsonpath));
END $$;

\echo
-- Each report's text, and then its rows.
SELECT unnest(ARRAY[format('SELECT %L AS %I', query, report), query]) FROM reports ORDER BY n \gexec

\echo Timing each report on both tables
\echo
CREATE TEMP TABLE race AS
SELECT n, report, query, heap.ms AS heap_ms, ours.ms, heap.answer = ours.answer AS same
FROM reports,
     pg_temp.run(replace(query, 'FROM visits', 'FROM visits_heap')) heap,
     pg_temp.run(query) ours;

SELECT report, round(heap_ms, 1) AS "heap, ms", round(ms, 1) AS "mergetree, ms",
       round(heap_ms / ms, 1) AS "speed-up", CASE WHEN same THEN 'yes' ELSE 'NO' END AS "same rows",
       pg_temp.reads(query, 'Parts') AS parts, pg_temp.reads(query, 'Granules') AS granules
FROM race ORDER BY n;

SELECT pg_size_pretty(heap) AS "heap and index", pg_size_pretty(ours) AS mergetree,
       round(heap::numeric / ours, 1) AS "times smaller"
FROM pg_total_relation_size('visits_heap') heap, pg_total_relation_size('visits') ours;

DO $$ BEGIN ASSERT (SELECT bool_and(same) FROM race), 'an answer differs from heap''s'; END $$;
