-- Random tables and predicates find the same rows with pruning on, with it off and on
-- heap, and the sort key's order is the order that a sort gives.
CREATE SCHEMA prune_property;
SET search_path = prune_property;
SET client_min_messages = warning;
SET timezone = 'America/Sao_Paulo';

-- value makes one from a number n below 100; literals come from a wider range of n.
-- views are other expressions to compare, and parts are partition keys.
CREATE TABLE kinds (type text, value text, other_types text[], views text[], parts text[]);
INSERT INTO kinds VALUES
 ('int', 'n - 20', '{int2,int8,numeric}', '{"@ / 7",@::int8,@::numeric,@::float8,"@ % 5"}', '{"@ % 3","@ / 25"}'),
 ('smallint', 'n / 8', '{int4,int8}', '{@::int,"@ / 2"}', '{@,"@ % 2"}'),
 ('bigint', '(n - 50) * 90000000000000000', '{numeric}', '{"@ / 1000000000000000000"}', '{"@ % 7"}'),
 ('boolean', 'n > 40', '{}', '{}', '{@}'),
 ('numeric', 'CASE WHEN n = 99 THEN ''NaN'' ELSE round(n / 4.0, n % 3) END', '{float8}', '{}', '{"@ > 10"}'),
 ('float8', 'CASE n WHEN 99 THEN ''NaN'' WHEN 98 THEN ''inf'' WHEN 0 THEN ''-0'' ELSE ((n - 30) / 3)::float8 / 2 END', '{float4}', '{}', '{}'),
 ('float4', '(n - 30) / 10.0', '{float8}', '{}', '{}'),
 ('text', 'chr(97 + n / 20 % 26) || repeat(chr(97 + n % 4), n % 3)', '{name,varchar}', '{upper(@)}', '{"left(@, 1)"}'),
 ('text', 'repeat(''long '', 60) || n / 3', '{}', '{}', '{}'),
 ('varchar', '''k'' || n / 2', '{text}', '{}', '{}'),
 ('text COLLATE "en-x-icu"', 'chr(65 + n % 2 * 32 + n / 12) || n % 3', '{}', '{"@ COLLATE \"C\""}', '{}'),
 ('text COLLATE caseless', 'chr(65 + n % 2 * 32 + n / 12)', '{}', '{"@ COLLATE \"C\""}', '{}'),
 ('char(4)', 'n / 5 || repeat('' '', n % 2)', '{}', '{}', '{}'),
 ('uuid', 'md5((n / 4)::text)', '{}', '{}', '{}'),
 ('date', 'CASE WHEN n = 99 THEN ''infinity'' ELSE date ''2017-10-01'' + n * 2 END', '{timestamp,timestamptz}',
  '{@::timestamp,"date_trunc(''month'', @)","extract(year FROM @)"}', '{"@ > ''2017-12-01''"}'),
 ('timestamp', 'timestamp ''2017-10-14 12:00'' + n * interval ''20 min''', '{date,timestamptz}',
  '{@::date,@::timestamptz,"@ AT TIME ZONE ''America/Cuiaba''","date_trunc(''hour'', @)","date_trunc(''week'', @)"}', '{@::date}'),
 ('timestamptz', 'timestamptz ''2018-02-17 12:00Z'' + n * interval ''20 min''', '{date,timestamp}',
  '{@::date,@::timestamp,"(@ AT TIME ZONE ''Asia/Kathmandu'')::date","date_trunc(''day'', @, ''America/Campo_Grande'')","date_trunc(''day'', @)","date_trunc(''hour'', @)"}', '{"date_trunc(''day'', @ AT TIME ZONE ''UTC'')"}'),
 ('timestamptz', 'timestamptz ''2015-01-01 00:00Z'' + n * interval ''13 days 5 h''', '{date}',
  '{@::date,"date_trunc(''quarter'', @)","extract(year FROM @)","date_part(''year'', @)"}', '{}'),
 ('interval', 'n / 6 * CASE n % 2 WHEN 0 THEN interval ''1 day'' ELSE interval ''24 h'' END', '{}', '{}', '{}'),
 ('int[]', 'ARRAY[n / 10, nullif(n % 3, 0)]', '{}', '{}', '{}');
CREATE COLLATION caseless (provider = icu, locale = 'und@colStrength=secondary', deterministic = false);

CREATE FUNCTION below(n int) RETURNS int LANGUAGE sql RETURN floor(random() * n);
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + below(cardinality(choices))];

-- A constant for an expression over a column, near or at one of its values.
CREATE FUNCTION constant_for(kind kinds, view text, may_cast bool) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	value text := format('(%s)::%s', kind.value, kind.type);
	result text;
BEGIN
	IF below(30) = 0 THEN
		RETURN 'NULL';
	END IF;
	value := replace(view, '@', '(' || value || ')');
	IF may_cast AND view = '@' AND below(4) = 0 AND kind.other_types <> '{}' THEN
		value := format('(%s)::%s', value, one_of(VARIADIC kind.other_types));
	END IF;
	EXECUTE format('SELECT format(''%%L::%%s'', v, pg_typeof(v)) FROM (SELECT %s AS v FROM (SELECT %s AS n) s) t',
				   value, below(101)) INTO result;
	result := replace(result, '::character', CASE WHEN result LIKE '%varying' THEN '::character' ELSE '::bpchar' END);
	RETURN CASE WHEN below(8) = 0 THEN '(SELECT ' || result || ')' ELSE result END;
END $$;

CREATE FUNCTION predicate(columns kinds[], depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	c int := 1 + least(below(4), below(5));
	d int := c % 4 + 1;
	view text := CASE WHEN below(3) = 0 THEN coalesce(one_of(VARIADIC columns[c].views), '@') ELSE '@' END;
	operand text := '(' || replace(view, '@', 'c' || c) || ')';
	choice int := below(CASE WHEN depth > 0 THEN 24 ELSE 15 END) - 2;
	list text;
BEGIN
	IF choice = -2 THEN
		RETURN format(one_of('%1$s IS %2$s DISTINCT FROM %3$s', '%3$s IS %2$s DISTINCT FROM %1$s'), operand,
					  one_of('', 'NOT'), constant_for(columns[c], view, true));
	ELSIF choice = -1 AND columns[c].type IN ('int', 'bigint', 'numeric', 'timestamp', 'timestamptz') THEN
		RETURN format(one_of('c%1$s <@ %2$s', '%2$s @> c%1$s'), c,
					  format('%s(least(%s, %s), %s, %L)', (SELECT rngtypid::regtype FROM pg_range
						  WHERE rngsubtype = columns[c].type::regtype ORDER BY rngtypid LIMIT 1),
						  constant_for(columns[c], '@', false), upper_bound, upper_bound, one_of('[]', '()', '[)', '(]')))
		FROM constant_for(columns[c], '@', false) upper_bound;
	ELSIF choice = -1 AND columns[c].type IN ('text', 'varchar', 'text COLLATE "en-x-icu"') THEN
		RETURN format('c%s ~ %L', c, one_of('^a', '^ab?', '^b$', '^k1.', '^(a|b)', '^B1*', 'a'));
	ELSIF choice < 3 THEN
		RETURN format('%s = %s', operand, constant_for(columns[c], view, true));
	ELSIF choice < 6 THEN
		RETURN format(one_of('%1$s %2$s %3$s', '%3$s %2$s %1$s'), operand,
					  one_of('<', '<=', '>', '>=', '<>'), constant_for(columns[c], view, true));
	ELSIF choice < 8 THEN
		SELECT string_agg(constant_for(columns[c], view, false), ', ') INTO list
		FROM generate_series(0, below(12));
		RETURN format('%s %s (%s)', operand, one_of('IN', 'IN', 'NOT IN'), list);
	ELSIF choice = 8 THEN
		RETURN format('c%s IS %s NULL', c, one_of('', 'NOT'));
	ELSIF choice = 9 THEN
		SELECT string_agg(format('(%s, %s)', constant_for(columns[c], '@', false),
								 constant_for(columns[d], '@', false)), ', ') INTO list
		FROM generate_series(0, below(30));
		RETURN format('(c%s, c%s) IN (%s)', c, d, list);
	ELSIF choice = 10 THEN
		RETURN format('(c%s, c%s) %s (%s, %s)', c, d, one_of('<', '<=', '>', '>='),
					  constant_for(columns[c], '@', false), constant_for(columns[d], '@', false));
	ELSIF choice = 11 AND columns[c].type IN ('text', 'varchar', 'text COLLATE "en-x-icu"') THEN
		RETURN format('c%s %s (left(%s, %s) || %L)', c, one_of('LIKE', 'NOT LIKE', '^@'),
					  constant_for(columns[c], '@', false), 1 + below(2), one_of('%', '%', '_', '%b', ''));
	ELSIF choice = 11 AND columns[c].type = 'boolean' THEN
		RETURN format('c%s %s', c, one_of('', 'IS TRUE', 'IS NOT TRUE', 'IS FALSE', 'IS NOT FALSE', 'IS UNKNOWN'));
	ELSIF choice < 13 THEN
		RETURN format('%s BETWEEN SYMMETRIC %s AND %s', operand,
					  constant_for(columns[c], view, true), constant_for(columns[c], view, true));
	ELSIF choice = 13 THEN
		RETURN format('(%s) %s', predicate(columns, depth - 1), one_of('IS TRUE', 'IS FALSE', 'IS NOT TRUE'));
	ELSIF choice = 14 THEN
		RETURN format('NOT (%s)', predicate(columns, depth - 1));
	END IF;
	RETURN format('(%s) %s (%s)', predicate(columns, depth - 1), one_of('AND', 'AND', 'OR'),
				  predicate(columns, depth - 1));
END $$;

CREATE FUNCTION ids(query text, prune bool) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
	result int[];
BEGIN
	PERFORM set_config('mergetree.prune', prune::text, true);
	EXECUTE format('SELECT array_agg(id ORDER BY id) FROM (%s) q', query) INTO result;
	RETURN result;
END $$;

CREATE FUNCTION plan_of(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	result jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, TIMING off, FORMAT json) ' || query INTO result;
	RETURN result;
END $$;

-- Whether a query's rows come in an order, judged by their ranks on heap.
CREATE FUNCTION comes_in_order(filter text, sort_order text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
	found int[];
	result bool;
BEGIN
	EXECUTE format('SELECT ARRAY(SELECT id FROM m WHERE %s ORDER BY %s)', filter, sort_order) INTO found;
	EXECUTE format('WITH r AS (SELECT id, rank() OVER (ORDER BY %s) FROM h WHERE %s)
					SELECT ARRAY(SELECT rank FROM unnest($1) WITH ORDINALITY u(id, n) LEFT JOIN r USING (id) ORDER BY n)
						   = ARRAY(SELECT rank FROM r ORDER BY rank)', sort_order, filter)
	INTO result USING found;
	RETURN result;
END $$;

CREATE TABLE outcomes (seed int, options text, query text, agrees bool, pruned bool, unsorted bool);

CREATE PROCEDURE trial(seed int, nqueries int) LANGUAGE plpgsql AS $$
DECLARE
	columns kinds[];
	keys text[];
	reversed text[];
	options text;
	filter text;
	sort_order text;
	plan jsonb;
	c int;
BEGIN
	PERFORM setseed(seed / 1e6);
	columns := ARRAY(SELECT k FROM kinds k, generate_series(1, CASE k.type WHEN 'int' THEN 4 ELSE 1 END)
					 ORDER BY random() LIMIT 4);
	FOR k IN 1 .. 1 + below(3) LOOP
		c := below(6);
		keys[k] := 'c' || k;
		IF below(5) = 0 AND columns[k].type ~ '^(int|text|timestamp)( |$)' AND columns[k].views <> '{}' THEN
			keys[k] := '(' || replace(columns[k].views[1], '@', keys[k]) || ')';
		END IF;
		reversed[k] := keys[k] || CASE c WHEN 0 THEN '' WHEN 1 THEN ' DESC NULLS LAST' WHEN 2 THEN ' NULLS FIRST' ELSE ' DESC' END;
		keys[k] := keys[k] || CASE c WHEN 0 THEN ' DESC' WHEN 1 THEN ' NULLS FIRST' WHEN 2 THEN ' DESC NULLS LAST' ELSE '' END;
	END LOOP;
	c := 1 + least(below(4), below(4));
	options := concat_ws(', ', format('order_by = %L', array_to_string(keys, ', ')),
						 'index_granularity = ' || one_of('1', '3', '16', '50', '8192'),
						 'partition_by = ' || quote_literal(replace(one_of(VARIADIC columns[c].parts), '@', 'c' || c)),
						 CASE below(3) WHEN 0 THEN 'bloom_filter = ''id''' END);
	options := replace(options, '''id''', CASE WHEN columns[4].type ~ '^(int|smallint|bigint|text|uuid|date)$' THEN '''c4''' ELSE '''id''' END);
	EXECUTE format('CREATE TABLE h (id int, c1 %s, c2 %s, c3 %s, c4 %s)',
				   columns[1].type, columns[2].type, columns[3].type, columns[4].type);
	EXECUTE format('CREATE TABLE m (LIKE h) USING mergetree WITH (%s)', options);
	PERFORM mergetree.stop_merges('m');
	EXECUTE format('INSERT INTO h SELECT id, %s FROM generate_series(1, 700) id',
				   (SELECT string_agg(format('(SELECT (%s)::%s FROM (SELECT nullif(below(101), %s) + 0 * id AS n OFFSET 0) s WHERE n IS NOT NULL)',
											 k.value, k.type, 100 + below(2)), ', ')
					FROM unnest(columns) k));
	INSERT INTO m SELECT * FROM h WHERE id <= 400;
	PERFORM mergetree.optimize('m', final => true);
	INSERT INTO m SELECT * FROM h WHERE id BETWEEN 401 AND 680;
	IF below(2) = 0 THEN
		PERFORM mergetree.optimize('m');
	END IF;
	INSERT INTO m SELECT * FROM h WHERE id > 680;
	IF below(3) = 0 THEN
		PERFORM mergetree.optimize('m', final => true);
	END IF;
	IF below(2) = 0 THEN
		DELETE FROM h WHERE id % 11 = 0;
		DELETE FROM m WHERE id % 11 = 0;
	END IF;

	FOR q IN 1 .. nqueries LOOP
		filter := predicate(columns, 2);
		INSERT INTO outcomes (seed, options, query, agrees)
		SELECT seed, options, filter,
			   ids('SELECT id FROM m WHERE ' || filter, false) IS NOT DISTINCT FROM expected AND
			   ids('SELECT id FROM m WHERE ' || filter, true) IS NOT DISTINCT FROM expected
		FROM ids('SELECT id FROM h WHERE ' || filter, true) expected;
		CONTINUE WHEN q % 5 <> 0;

		sort_order := array_to_string((CASE below(2) WHEN 0 THEN keys ELSE reversed END)[: 1 + below(3)], ', ');
		SET LOCAL enable_sort = off;
		plan := plan_of(format('SELECT id FROM m WHERE %s ORDER BY %s', filter, sort_order));
		INSERT INTO outcomes
		VALUES (seed, options, filter || ' ORDER BY ' || sort_order, comes_in_order(filter, sort_order),
				plan @? '$.** ? (@."Granules Read" < @."Granules Total")', plan @? '$.**."Scan Direction"');
		RESET enable_sort;
	END LOOP;

	-- Keys that arrive from another table, through a join's set or a nested loop.
	FOREACH filter IN ARRAY ARRAY['enable_nestloop', 'enable_hashjoin'] LOOP
		PERFORM set_config(filter, 'off', true);
		INSERT INTO outcomes (seed, options, query, agrees)
		SELECT seed, options, query || filter, ids(format(query, 'm'), true) IS NOT DISTINCT FROM ids(format(query, 'h'), true)
		FROM unnest(ARRAY['SELECT id FROM %s WHERE c1 IN (SELECT c1 FROM h WHERE id < 4)',
						  'SELECT t.id FROM %s t JOIN h w USING (c1, c2) WHERE w.id < 20',
						  'SELECT t.id FROM h w JOIN %s t ON t.c1 = w.c1 AND t.c2 > w.c2 WHERE w.id < 5']) query;
		PERFORM set_config(filter, 'on', true);
	END LOOP;
	DROP TABLE h, m;
END $$;

\set trials `echo "${PROPERTY_TRIALS:-30}"`
\set ECHO errors
SELECT format('CALL trial(%s, 30)', seed) FROM generate_series(1, :trials) seed \gexec
\set ECHO all

SELECT seed, options, query FROM outcomes WHERE agrees IS NOT TRUE ORDER BY seed LIMIT 10;
SELECT count(*) >= 1200 AS many_queries, avg(pruned::int) > 0.4 AS often_pruned,
	   avg(unsorted::int) > 0.7 AS mostly_read_in_order
FROM outcomes;

DROP SCHEMA prune_property CASCADE;
