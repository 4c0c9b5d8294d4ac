-- Two tables that must always be equal: ours, and heap's twin.
CREATE TABLE ours (id int PRIMARY KEY, k int, amount numeric, note text) USING mergetree
WITH (order_by = 'k, id', partition_by = 'id % 3', index_granularity = 64);
CREATE TABLE twin (id int PRIMARY KEY, k int, amount numeric, note text)
WITH (autovacuum_enabled = off);
CREATE INDEX ON ours (k);
CREATE INDEX ON twin (k);

-- What a statement returns, in a form that ignores order; NULL if it fails.
CREATE FUNCTION outcome(statement text, name text, patience text, OUT result text,
	OUT failure text) LANGUAGE plpgsql AS $$
DECLARE
	r record;
	rows text[] := '{}';
BEGIN
	PERFORM set_config('lock_timeout', patience, true);
	IF statement ~ '^SELECT|RETURNING' THEN
		FOR r IN EXECUTE replace(statement, '@', name) LOOP
			rows := rows || r::text;
		END LOOP;
	ELSE
		EXECUTE replace(statement, '@', name);
	END IF;
	SELECT count(*) || ' rows ' || coalesce(md5(string_agg(x, ',' ORDER BY x)), '')
	INTO result FROM unnest(rows) x;
EXCEPTION WHEN lock_not_available OR unique_violation OR serialization_failure THEN
	failure := SQLERRM;
END $$;

-- Runs a statement on both, with @ for the table.  Other connections are idle, so
-- where heap would wait, ours must too; where it would not, only a merge may delay ours.
CREATE FUNCTION on_both(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	expected record := outcome(statement, 'twin', '3ms');
	actual record := outcome(statement, 'ours',
		CASE WHEN expected.result IS NULL THEN '3ms' ELSE '60s' END);
BEGIN
	IF actual.result IS DISTINCT FROM expected.result THEN
		RETURN format('DIFFERENT: heap gave %s, mergetree %s', expected, actual);
	END IF;
	RETURN CASE WHEN expected.result IS NULL THEN 'both failed' ELSE 'same' END;
END $$;
