-- Each kind of condition reads exactly the granules that hold its rows.
CREATE SCHEMA pruning;
SET search_path = pruning;
SET timezone = 'UTC';
SET max_parallel_workers_per_gather = 0;

CREATE FUNCTION plan_of(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	result jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, TIMING off, FORMAT json) ' || query INTO result;
	RETURN result;
END $$;

CREATE FUNCTION counter(query text, name text DEFAULT 'Granules Read') RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(c::int) FROM jsonb_path_query(plan_of(query), format('strict $.**."%s"', name)::jsonpath, silent => true) c);

-- Row i is in granule i / 100, so heap can tell how many granules hold a filter's rows.
CREATE TABLE h AS
SELECT i, i / 1000 AS a, i % 1000 AS b, timestamptz '2025-12-01' + i * interval '14.4 min' AS ts,
	   'k' || lpad(i::text, 4, '0') AS name, i * 7919 % 10007 AS token, nullif(i / 100, 42) AS sparse
FROM generate_series(0, 9999) i;
CREATE TABLE m USING mergetree WITH (order_by = 'a, b', index_granularity = 100, bloom_filter = 'token')
AS TABLE h;
ANALYZE h, m;

CREATE FUNCTION compare(filter text, OUT rows bigint, OUT needed bigint, OUT read bigint, OUT same_rows bool)
LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('SELECT count(*), count(DISTINCT i / 100),
						   array_agg(i ORDER BY i) IS NOT DISTINCT FROM (SELECT array_agg(i ORDER BY i) FROM m WHERE %1$s)
					FROM h WHERE %1$s', filter) INTO rows, needed, same_rows;
	read := coalesce(counter('SELECT i FROM m WHERE ' || filter), 0);
END $$;

SELECT filter, (compare(filter)).* FROM (VALUES
	('a = 3'), ('a = 3 AND b = 150'), ('a = 3 AND b BETWEEN 150 AND 349'), ('b = 150'),
	('a IN (1, 5) AND b IN (10, 990)'), ('(a, b) IN ((1, 10), (5, 990), (5, 995))'),
	('(a, b) > (8, 850)'), ('(a, b) <= (0, 199)'), ('NOT (a < 9 OR b >= 100)'), ('a <> 4'), ('a NOT IN (1, 2)'),
	('a = 3::int8 AND b < 100::int2'), ('a = 5000000000'), ('i < 199.5'), ('i / 300 = 2'),
	('i = ANY (ARRAY(SELECT generate_series(9700, 10099)))'), ('a = (SELECT 2)'),
	('a = 2 AND b < length(current_setting(''timezone''))'),
	('name LIKE ''k12%'''), ('name NOT LIKE ''k0%'''), ('name ^@ ''k999'''),
	('name ~ ''^k12[0-4]'''), ('sparse IS NOT DISTINCT FROM 7'), ('sparse IS NOT DISTINCT FROM (SELECT NULL::int)'),
	('a IS DISTINCT FROM 4'), ('i <@ int4range(150, 300)'), ('numrange(NULL, 99.5) @> i::numeric'),
	('ts::date = ''2025-12-05'''), ('ts >= date ''2026-03-10'''), ('date_trunc(''month'', ts) = ''2026-02-01'''),
	('(ts AT TIME ZONE ''Asia/Tokyo'')::date = ''2026-01-05'''),
	('extract(year FROM ts) = 2025'), ('sparse IS NULL'), ('sparse IS NOT NULL AND a = 4')) f(filter);

SELECT counter('SELECT i FROM m WHERE i = ANY (ARRAY(SELECT generate_series(9700, 109699)))') AS of_100000_values;

-- Near a change of offset, a day's range grows by the hour that is in doubt.
SET timezone = 'America/New_York';
SELECT (compare('ts::date = ''2026-03-08''')).*;
SET timezone = 'UTC';

-- Min/max cannot find a scattered value; a bloom filter can.
SELECT counter('SELECT i FROM m WHERE token = 5000', 'Granules After Min/Max') AS after_minmax,
	   counter('SELECT i FROM m WHERE token = 5000') BETWEEN 1 AND 8 AS few_read;

-- Without ANALYZE, EXPLAIN tells what constants would leave.
DO $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT json) SELECT i FROM m WHERE a = 3 AND i < 3200' INTO plan;
	RAISE NOTICE 'sort key: %, min/max: %', plan #> '{0,Plan,Granules After Sort Key}', plan #> '{0,Plan,Granules After Min/Max}';
END $$;

-- The sort key leaves the filter nothing to remove.
SELECT counter('SELECT i FROM m WHERE (a, b) IN ((1, 10), (5, 990))', 'Rows Removed by Filter') AS removed;

SET mergetree.prune = off;
SELECT counter('SELECT i FROM m WHERE a = 3');
RESET mergetree.prune;

-- Parameters of a generic plan, and a constant that guards another.
SET plan_cache_mode = force_generic_plan;
PREPARE lookup(int, int) AS SELECT i FROM m WHERE a = $1 AND ($2 = 0 OR b = 1000 / $2);
SELECT counter('EXECUTE lookup(7, 4)') AS one_row, counter('EXECUTE lookup(7, 0)') AS guarded,
	   counter('EXECUTE lookup(NULL, 4)') AS null_key;
RESET plan_cache_mode;

-- Keys from another relation, by a join's set and by a nested loop.
CREATE TABLE wanted AS SELECT * FROM (VALUES (1, 10), (5, 990), (8, 500)) v(a, b);
ANALYZE wanted;
SET enable_nestloop = off;
SET enable_mergejoin = off;
SELECT counter('SELECT i FROM m JOIN wanted USING (a, b)') AS by_set;
RESET enable_nestloop;
SET enable_hashjoin = off;
SELECT counter('SELECT i FROM m JOIN wanted USING (a, b)') AS by_loop;
RESET enable_hashjoin;
RESET enable_mergejoin;

-- Reading in key order stops early.
SELECT query, counter(query) AS read FROM (VALUES
	('SELECT * FROM m ORDER BY a, b LIMIT 5'), ('SELECT * FROM m ORDER BY a DESC, b DESC LIMIT 150'),
	('SELECT * FROM m WHERE a = 4 ORDER BY b DESC LIMIT 1'),
	('SELECT * FROM m WHERE (a, b) > (6, 420) ORDER BY a, b LIMIT 10'),
	('SELECT l.* FROM wanted w, LATERAL (SELECT i FROM m WHERE a = w.a AND b <= w.b ORDER BY b DESC LIMIT 1) l')) q(query);

-- A wanted key is looked for only in its own partition.
CREATE TABLE scattered USING mergetree WITH (order_by = 'i', partition_by = 'i % 10', index_granularity = 100)
AS TABLE h;
SELECT filter, counter('SELECT i FROM scattered WHERE ' || filter, 'Parts Read') AS parts,
	   counter('SELECT i FROM scattered WHERE ' || filter) AS granules
FROM (VALUES ('i = 4321'), ('i IN (11, 2011, 5555)'), ('i % 10 = 3'), ('i BETWEEN 100 AND 200')) f(filter);

-- The partition key is not computed for a wanted value on which it could fail.
CREATE TABLE inverse (x int) USING mergetree WITH (order_by = 'x', partition_by = '2 / x');
INSERT INTO inverse SELECT generate_series(1, 2000);
SELECT * FROM inverse WHERE x IN (0, 1);

-- A prefix prunes in an alphabetical order too, unless letters can join, as Czech "ch" does.
CREATE TABLE words AS
WITH letters AS (SELECT unnest('{"",a,b,c,C,h,z,Z,1,9,é," ",-}'::text[]) AS l)
SELECT a.l || b.l || c.l || d.l AS w FROM letters a, letters b, letters c, letters d;
CREATE TABLE english (w text COLLATE "en-US-x-icu") USING mergetree WITH (order_by = 'w', index_granularity = 100);
CREATE TABLE czech (w text COLLATE "cs-x-icu") USING mergetree WITH (order_by = 'w', index_granularity = 100);
INSERT INTO english TABLE words;
INSERT INTO czech TABLE words;
SELECT p AS prefix,
	   counter(format('SELECT FROM english WHERE w LIKE %L', p || '%')) < 80 AS prunes,
	   (SELECT count(*) FROM english WHERE w LIKE p || '%') = n AND (SELECT count(*) FROM czech WHERE w ^@ p) = n AS same_rows
FROM unnest('{c,aC,az,Z,19,"a -",bé,é,-b}'::text[]) p, LATERAL (SELECT count(*) FROM words WHERE w ^@ p) c(n);

SET client_min_messages = warning;
DROP SCHEMA pruning CASCADE;
