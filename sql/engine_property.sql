-- Replacing and summing tables equal DISTINCT ON and GROUP BY over a heap that keeps
-- every row, at each stage of merging and after deletes and updates.
CREATE SCHEMA engine_property;
SET search_path = engine_property;
SET client_min_messages = warning;

CREATE FUNCTION below(n int) RETURNS int LANGUAGE sql RETURN floor(random() * n);
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + below(cardinality(choices))];

CREATE TABLE outcomes (seed int, options text, step text, query text, agrees bool, hidden bigint);

CREATE FUNCTION rows_of(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
	result text[];
BEGIN
	EXECUTE format('SELECT ARRAY(SELECT q::text FROM (%s) q)', query) INTO result;
	RETURN CASE WHEN query LIKE '%ORDER BY%' THEN result ELSE ARRAY(SELECT unnest(result) ORDER BY 1) END;
END $$;

CREATE FUNCTION filter() RETURNS text LANGUAGE sql
RETURN format(one_of('a = %1$s', 'a IN (%1$s, %2$s)', 'a > %1$s AND q < %2$s', 'q = %1$s', 'q IS NULL', 'v > %1$s',
					 'a %% 3 = 1', 'v %% 2 = 0', 'a = %1$s OR q > 25', '(a, b) IN ((%1$s, ''1''), (%2$s, ''2''))',
					 'b = ''3''', 'a = %1$s AND b > ''2'''), below(30), below(30));

CREATE PROCEDURE compare(seed int, options text, step text) LANGUAGE plpgsql AS $$
DECLARE
	stored bigint;
	query text;
BEGIN
	SET LOCAL mergetree.final = off;
	SELECT count(*) INTO stored FROM m;
	RESET mergetree.final;
	FOREACH query IN ARRAY ARRAY['SELECT * FROM @', 'SELECT count(*), sum(q), trim_scale(min(n)), max(v) FROM @',
								 'SELECT * FROM @ WHERE ' || filter(), 'SELECT count(*), sum(n) FROM @ WHERE ' || filter(),
								 'SELECT * FROM @ ORDER BY a, b', 'SELECT * FROM @ WHERE ' || filter() || ' ORDER BY a DESC, b DESC',
								 'SELECT * FROM @ WHERE a IN (SELECT g * 4 FROM generate_series(1, 3) g)',
								 'SELECT q FROM @ ORDER BY q DESC LIMIT 3'] LOOP
		INSERT INTO outcomes
		SELECT seed, options, step, query, rows_of(replace(query, '@', 'm')) = rows_of(replace(query, '@', 'expected')),
			   stored - (SELECT count(*) FROM expected);
	END LOOP;
END $$;

CREATE PROCEDURE trial(seed int) LANGUAGE plpgsql AS $$
DECLARE
	summing bool := seed % 3 = 0;
	versioned bool;
	options text;
	step text;
	wanted text;
	last_seq int := 0;
BEGIN
	PERFORM setseed(seed / 1e6);
	versioned := NOT summing AND below(3) > 0;
	options := concat_ws(', ', 'order_by = ''a, b''', 'index_granularity = ' || one_of('2', '7', '40', '8192'),
						 'engine = ' || CASE WHEN summing THEN 'summing' ELSE 'replacing' END,
						 CASE WHEN versioned THEN one_of('version_column = v', 'version_column = v, deleted_column = gone') END,
						 'partition_by = ' || quote_literal(one_of(NULL, NULL, 'a % 3', 'tag')));
	EXECUTE format('CREATE TABLE m (a int, b %s, v int, q int, n numeric, f float8, tag text, gone bool) USING mergetree WITH (%s)',
				   one_of('int', 'text', 'numeric'), options);
	CREATE TABLE h (LIKE m, seq int);
	PERFORM mergetree.stop_merges('m');
	IF summing THEN
		CREATE VIEW expected AS
		SELECT a, b, sum(v)::int AS v, sum(q)::int AS q, sum(n) AS n, sum(f) AS f,
			   (array_agg(tag ORDER BY seq DESC))[1] AS tag, (array_agg(gone ORDER BY seq DESC))[1] AS gone
		FROM h GROUP BY a, b;
	ELSE
		EXECUTE format('CREATE VIEW expected AS SELECT a, b, v, q, n, f, tag, gone
						FROM (SELECT DISTINCT ON (a, b) * FROM h ORDER BY a, b, %s seq DESC) s WHERE %s',
					   CASE WHEN versioned THEN 'v DESC NULLS LAST,' END,
					   CASE WHEN options LIKE '%deleted%' THEN 'gone IS NOT TRUE' ELSE 'true' END);
	END IF;
	COMMIT;

	FOR i IN 1 .. 9 LOOP
		step := CASE WHEN i < 3 THEN 'insert' ELSE one_of('insert', 'insert', 'insert', 'merge', 'final', 'delete', 'update') END;
		wanted := filter();
		IF step = 'insert' THEN
			INSERT INTO h
			SELECT nullif(low + below(width), 7), nullif(below(6), 5), nullif(below(20), 0), nullif(below(30), 3),
				   CASE below(50) WHEN 0 THEN 1e25 ELSE round(below(1000) / 10.0, below(seed % 2 * 3)) END,
				   below(100) / 4.0, chr(97 + below(3)), nullif(below(8), 1) = 0, last_seq + g
			FROM (SELECT below(30) AS low, one_of('3', '30', '300')::int AS width, one_of('1', '20', '300', '2500')::int AS count OFFSET 0) s,
				 generate_series(1, count) g;
			INSERT INTO m SELECT a, b, v, q, n, f, tag, gone FROM h WHERE seq > last_seq ORDER BY seq;
			last_seq := last_seq + 10000;
		ELSIF step IN ('merge', 'final') THEN
			PERFORM mergetree.optimize('m', final => step = 'final');
		ELSE
			EXECUTE format('CREATE TEMP TABLE changed AS SELECT * FROM expected WHERE %s', wanted);
			DELETE FROM h USING changed c
			WHERE coalesce(h.a, -1) = coalesce(c.a, -1) AND coalesce(h.b, '9') = coalesce(c.b, '9');
			IF step = 'update' THEN
				INSERT INTO h SELECT a, b, v, q + 1, n, f, tag, gone, last_seq + 1 FROM changed;
				last_seq := last_seq + 10000;
			END IF;
			DROP TABLE changed;
			EXECUTE CASE step WHEN 'update' THEN 'UPDATE m SET q = q + 1' ELSE 'DELETE FROM m' END || ' WHERE ' || wanted;
			step := step || ' ' || wanted;
		END IF;
		COMMIT;
		IF i % 3 = 0 THEN
			SET LOCAL parallel_setup_cost = 0;
			SET LOCAL parallel_tuple_cost = 0;
			SET LOCAL min_parallel_table_scan_size = 0;
		END IF;
		SET LOCAL enable_sort = off;
		CALL compare(seed, options, i || ' ' || step);
		COMMIT;
	END LOOP;
	DROP TABLE m, h CASCADE;
END $$;

\set trials `echo "${PROPERTY_TRIALS:-12}"`
\set ECHO errors
SELECT format('CALL trial(%s)', seed) FROM generate_series(1, :trials) seed \gexec
\set ECHO all

SELECT seed, options, step, query FROM outcomes WHERE agrees IS NOT TRUE ORDER BY seed, step LIMIT 10;
SELECT count(*) >= 800 AS many_queries, avg((hidden > 0)::int) > 0.4 AS often_unmerged,
	   avg((hidden = 0)::int) > 0.05 AS sometimes_merged
FROM outcomes;

DROP SCHEMA engine_property CASCADE;
