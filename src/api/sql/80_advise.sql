-- advise() and its steps.  All run with the caller's rights.

CREATE FUNCTION mergetree.query_usage("table" regclass, query text,
	OUT column_name name, OUT usage text) RETURNS SETOF record
	AS 'MODULE_PATHNAME', 'mt_sql_query_usage' LANGUAGE c STRICT STABLE;
COMMENT ON FUNCTION mergetree.query_usage(regclass, text)
	IS 'a step of advise: the columns that a statement filters by equality or range, or groups by';

CREATE TYPE mergetree.access_pattern AS (weight float8, equalities name[], ranges name[], groups name[]);
COMMENT ON TYPE mergetree.access_pattern IS 'a step of advise: how one statement uses a table';

CREATE TYPE mergetree.column_profile AS (name name, type regtype, spread float8,
	distinct_values float8, correlation float8);
COMMENT ON TYPE mergetree.column_profile
	IS 'a step of advise: an equality on the column keeps one row in "spread"';

CREATE FUNCTION mergetree.index_columns(index pg_catalog.oid) RETURNS name[]
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
	SELECT array_agg(a.attname ORDER BY k.place)
	FROM pg_index i
	CROSS JOIN unnest(i.indkey) WITH ORDINALITY k (attnum, place)
	LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, k.attnum)
	WHERE i.indexrelid = index AND k.place <= i.indnkeyatts
$$;
COMMENT ON FUNCTION mergetree.index_columns(oid)
	IS 'a step of advise: the key columns of an index, with NULL for an expression';

-- A statement counts by the logarithm of its calls, so that one hot lookup does not
-- drown the reports.  A B-tree stands for the statements that it was made for.
CREATE FUNCTION mergetree.access_patterns("table" regclass)
RETURNS SETOF mergetree.access_pattern
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	statements_schema regnamespace :=
		(SELECT extnamespace FROM pg_extension WHERE extname = 'pg_stat_statements');
	statement record;
	relation oid;
BEGIN
	RETURN QUERY
	SELECT ln(2 + pg_stat_get_numscans(i.indexrelid)::float8) / 2,
		array_remove(mergetree.index_columns(i.indexrelid), NULL), '{}'::name[], '{}'::name[]
	FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am m ON m.oid = c.relam
	WHERE i.indrelid = "table" AND m.amname = 'btree' AND NOT i.indisunique;

	IF statements_schema IS NULL OR current_setting('pg_stat_statements.max', true) IS NULL THEN
		RETURN;
	END IF;

	-- A partition is queried under its ancestors' names.
	FOR relation IN SELECT "table" UNION SELECT pg_partition_ancestors("table") LOOP
		-- A literal is valid wherever a constant was taken out, as in "interval $1".
		FOR statement IN EXECUTE format($q$
			SELECT regexp_replace(query, '\$\d+', '''0''', 'g') AS text, sum(calls) AS calls
			FROM %s.pg_stat_statements s JOIN pg_database d ON d.oid = s.dbid
			WHERE d.datname = current_database() AND strpos(lower(query), lower($1)) > 0
			GROUP BY 1$q$, statements_schema)
			USING (SELECT relname FROM pg_class WHERE oid = relation)
		LOOP
			BEGIN
				RETURN QUERY
				SELECT ln(1 + statement.calls::float8),
					coalesce(array_agg(column_name) FILTER (WHERE usage = 'equality'), '{}'),
					coalesce(array_agg(column_name) FILTER (WHERE usage = 'range'), '{}'),
					coalesce(array_agg(column_name) FILTER (WHERE usage = 'grouping'), '{}')
				FROM mergetree.query_usage(relation, statement.text)
				HAVING count(*) > 0;
			EXCEPTION WHEN syntax_error OR feature_not_supported THEN
				-- Part of a function's body, which is no statement on its own.
				NULL;
			END;
		END LOOP;
	END LOOP;
END
$$;
COMMENT ON FUNCTION mergetree.access_patterns(regclass)
	IS 'a step of advise: how a table is searched, by its indexes and pg_stat_statements';

-- Statements ask for a value about as often as it occurs, so frequent values weigh most.
-- A column has a correlation exactly if its type has an ordering.
CREATE FUNCTION mergetree.column_profiles("table" regclass)
RETURNS SETOF mergetree.column_profile
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
	SELECT s.attname, a.atttypid,
		1 / greatest(common.squares + (1 - s.null_frac - common.share) ^ 2
			/ greatest(d.total - common.total, 1), 1e-12),
		d.total, s.correlation
	FROM pg_class c
	JOIN pg_namespace n ON n.oid = c.relnamespace
	JOIN pg_stats s ON (s.schemaname, s.tablename, s.inherited) = (n.nspname, c.relname, false)
	JOIN pg_attribute a ON (a.attrelid, a.attname) = (c.oid, s.attname)
	CROSS JOIN LATERAL (SELECT greatest(s.n_distinct, -s.n_distinct * c.reltuples, 1)) d (total)
	CROSS JOIN LATERAL (SELECT count(*), coalesce(sum(f), 0), coalesce(sum(f ^ 2), 0)
		FROM unnest(s.most_common_freqs) f) common (total, share, squares)
	WHERE c.oid = "table" AND s.correlation IS NOT NULL AND d.total > 1
	ORDER BY a.attnum
$$;
COMMENT ON FUNCTION mergetree.column_profiles(regclass)
	IS 'a step of advise: the statistics of the columns that could be keys';

-- A key column is counted on only if the columns before it are searched too, and leave
-- long enough runs of rows.  A range is taken to keep a fifth of the rows.
CREATE FUNCTION mergetree.fraction_read(pattern mergetree.access_pattern,
	key mergetree.column_profile[], "rows" float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	term mergetree.column_profile;
	run float8 := greatest("rows", 1e6);
	fraction float8 := 1;
BEGIN
	FOREACH term IN ARRAY key LOOP
		EXIT WHEN term.name <> ALL (pattern.equalities || pattern.ranges);
		fraction := fraction * least(1, greatest(1024 / run,
			CASE WHEN term.name = ANY (pattern.equalities) THEN 1 / term.spread ELSE 0.2 END));
		run := run / term.spread;
	END LOOP;
	RETURN fraction;
END
$$;
COMMENT ON FUNCTION mergetree.fraction_read(mergetree.access_pattern, mergetree.column_profile[], float8)
	IS 'a step of advise: how much of a table a statement would read under a sort key';

CREATE FUNCTION mergetree.choose_sort_key(patterns mergetree.access_pattern[],
	columns mergetree.column_profile[], "rows" float8, OUT key name[], OUT reason text)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	chosen mergetree.column_profile[] := '{}';
	reasons text[] := '{}';
	best record;
BEGIN
	key := '{}';

	-- Add the column that shortens the statements most, in geometric mean.  The
	-- constant stands for what even the smallest read costs.
	WHILE cardinality(key) < 4 LOOP
		SELECT c AS profile, c.name,
			count(*) FILTER (WHERE c.name = ANY (p.equalities || p.ranges)) AS uses,
			sum(p.weight * ln((mergetree.fraction_read(p, chosen, "rows") + 1e-4)
				/ (mergetree.fraction_read(p, chosen || c, "rows") + 1e-4))) / avg(p.weight) AS gain
		INTO best
		FROM unnest(columns) c, unnest(patterns) p
		WHERE c.name <> ALL (key)
		GROUP BY c, c.name
		HAVING bool_or(c.name = ANY (p.equalities || p.ranges))
		ORDER BY gain DESC, c.name LIMIT 1;
		EXIT WHEN NOT FOUND OR best.gain < 0.2;
		chosen := chosen || best.profile;
		key := key || best.name;
		reasons := reasons || format('%I is searched by %s of %s statements and indexes',
			best.name, best.uses, cardinality(patterns));
	END LOOP;

	IF key = '{}' THEN
		SELECT c.name INTO best FROM unnest(columns) c
		WHERE c.type IN ('date', 'timestamp', 'timestamptz')
		ORDER BY abs(c.correlation) DESC, c.name LIMIT 1;
		IF FOUND THEN
			key := ARRAY[best.name];
			reasons := ARRAY[format('No filter is known, and reports usually choose a period of %I',
				best.name)];
		END IF;
	END IF;

	-- Rows that reports take together tend to be alike.
	SELECT c.name, count(*) AS uses INTO best
	FROM unnest(columns) c JOIN unnest(patterns) p ON c.name = ANY (p.groups)
	WHERE c.name <> ALL (key) AND c.distinct_values > "rows" / 1000
	GROUP BY c.name HAVING count(*) > 1 ORDER BY uses DESC, c.name LIMIT 1;
	IF FOUND THEN
		key := key || best.name;
		reasons := reasons || format('%I brings together the rows that %s statements group by',
			best.name, best.uses);
	END IF;
	reason := array_to_string(reasons, '; ') || '.';
END
$$;
COMMENT ON FUNCTION mergetree.choose_sort_key(mergetree.access_pattern[], mergetree.column_profile[], float8)
	IS 'a step of advise: the columns of the best sort key';

-- Stores a sample in a temporary table.  Whole pages are taken, which keeps rows
-- that arrived together side by side.
CREATE FUNCTION mergetree.expected_size("table" regclass, order_by text, bloom_filter text)
RETURNS bigint
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	source pg_class := (SELECT c FROM pg_class c WHERE oid = "table");
	percent float8 := least(100, 100 * 16384.0 / greatest(source.relpages, 1));
	sampled bigint;
	bytes bigint;
BEGIN
	EXECUTE format('CREATE TEMPORARY TABLE mergetree_sample USING mergetree
		WITH (order_by = %L, bloom_filter = %L)
		AS SELECT * FROM ONLY %s TABLESAMPLE SYSTEM (%s) REPEATABLE (1)',
		order_by, bloom_filter, "table", percent);
	GET DIAGNOSTICS sampled = ROW_COUNT;
	PERFORM mergetree.optimize('pg_temp.mergetree_sample'::text::regclass, final => true);
	SELECT coalesce(sum(bytes_on_disk), 0) INTO bytes FROM mergetree.parts
	WHERE table_name = 'pg_temp.mergetree_sample'::text::regclass AND active;
	DROP TABLE pg_temp.mergetree_sample;
	RETURN CASE WHEN percent = 100 THEN bytes
		ELSE bytes * (source.reltuples::float8 / greatest(sampled, 1)) END;
END
$$;
COMMENT ON FUNCTION mergetree.expected_size(regclass, text, text)
	IS 'a step of advise: the bytes of a table stored with the given order_by and bloom_filter';

CREATE FUNCTION mergetree.advise("table" regclass)
RETURNS TABLE (item text, value text, reason text)
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	source pg_class := (SELECT c FROM pg_class c WHERE oid = "table");
	columns mergetree.column_profile[];
	patterns mergetree.access_pattern[];
	key name[];
	order_by text;
	partition_by text;
	bloom_filter text;
	bytes bigint;
BEGIN
	IF source.relkind IS NULL OR source.relkind NOT IN ('r', 'm') THEN
		RAISE wrong_object_type USING
			MESSAGE = format('"%s" is not a table with rows of its own', "table"),
			HINT = 'For a partitioned table, ask about one of its partitions.';
	END IF;
	EXECUTE format('SELECT * FROM ONLY %s LIMIT 0', "table");
	IF EXISTS (SELECT FROM pg_options_to_table(source.reloptions)
		WHERE option_name = 'engine' AND lower(option_value) <> 'plain')
	THEN
		RAISE wrong_object_type USING
			MESSAGE = format('cannot advise on replacing or summing table "%s"', "table"),
			DETAIL = 'Its sort key identifies its rows, so another key would combine or split them.',
			HINT = 'mergetree.diagnose() reports on its parts and partitions.';
	END IF;
	IF NOT EXISTS (SELECT FROM mergetree.column_profiles("table")) THEN
		EXECUTE format('ANALYZE %s', "table");
		source := (SELECT c FROM pg_class c WHERE oid = "table");
	END IF;
	columns := ARRAY(SELECT c FROM mergetree.column_profiles("table") c);

	-- A unique index stays, and goes on serving the lookups that it covers.
	patterns := ARRAY(
		SELECT p FROM mergetree.access_patterns("table") p
		WHERE NOT EXISTS (SELECT FROM pg_index i WHERE i.indrelid = "table" AND i.indisunique
			AND mergetree.index_columns(i.indexrelid) <@ p.equalities));

	item := 'order_by';
	SELECT k.key, k.reason INTO key, reason
	FROM mergetree.choose_sort_key(patterns, columns, source.reltuples) k;
	IF key = '{}' THEN
		key := (SELECT mergetree.index_columns(indexrelid) FROM pg_index
			WHERE indrelid = "table" AND indisprimary);
		reason := format('No filter is known, so rows stay in %s. With pg_stat_statements, '
			'ask again after the usual queries have run.',
			CASE WHEN key IS NULL THEN 'order of arrival' ELSE 'the order of the primary key' END);
	END IF;
	order_by := (SELECT string_agg(quote_ident(k), ', ') FROM unnest(key) k);
	value := order_by;
	RETURN NEXT;

	-- Partitions add parts and speed up nothing, but let old rows go at no cost.
	item := 'partition_by';
	SELECT format('date_trunc(''month'', %I%s)', c.name, CASE c.type
			WHEN 'timestamptz'::regtype THEN ' AT TIME ZONE ''UTC'''
			WHEN 'date'::regtype THEN '::timestamp' END)
	INTO partition_by FROM unnest(columns) c
	WHERE source.reltuples >= 2e8 AND c.type IN ('date', 'timestamp', 'timestamptz')
		AND c.correlation > 0.9
	ORDER BY c.correlation DESC, c.name LIMIT 1;
	value := partition_by;
	reason := CASE WHEN partition_by IS NULL
		THEN 'None: the sort key and the minimum and maximum of each column already skip rows. '
			'Partition by month if old months are to be dropped.'
		ELSE 'The table is large and grows in time order: past months need no more merges, '
			'and can be dropped at once.' END;
	RETURN NEXT;

	item := 'bloom_filter';
	SELECT string_agg(quote_ident(c.name), ', ') INTO bloom_filter FROM unnest(columns) c
	WHERE c.name IS DISTINCT FROM key[1] AND c.distinct_values >= 20000
		AND EXISTS (SELECT FROM unnest(patterns) p WHERE c.name = ANY (p.equalities)
			AND NOT coalesce(key[1] = ANY (p.equalities), false));
	value := bloom_filter;
	reason := CASE WHEN bloom_filter IS NULL
		THEN 'None: no column with many values is looked up apart from the sort key.'
		ELSE 'Looked up by equality apart from the sort key, and most granules lack any one value.'
		END;
	RETURN NEXT;

	RETURN QUERY
	SELECT 'needless_index', i.indexrelid::regclass::text, CASE m.amname
		WHEN 'brin' THEN 'Every granule has a minimum and a maximum of each column.'
		ELSE 'The sort key starts with its columns.' END
	FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am m ON m.oid = c.relam
	WHERE i.indrelid = "table" AND NOT i.indisunique AND NOT i.indisexclusion
		AND (m.amname = 'brin' OR m.amname IN ('btree', 'hash')
			AND mergetree.index_columns(i.indexrelid) = key[1:i.indnkeyatts])
	ORDER BY 2;

	item := 'expected_size';
	bytes := mergetree.expected_size("table", coalesce(order_by, ''), coalesce(bloom_filter, ''));
	value := pg_size_pretty(bytes);
	reason := format('Measured on a sample. The table takes %s now, and its indexes %s.',
		pg_size_pretty(mergetree.table_size("table")), pg_size_pretty(pg_indexes_size("table")));
	RETURN NEXT;

	item := 'statement';
	value := format('ALTER %s %s SET ACCESS METHOD mergetree, SET (%s);',
		CASE source.relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END, "table",
		concat_ws(', ', 'order_by = ' || quote_literal(coalesce(order_by, '')),
			'partition_by = ' || quote_literal(partition_by),
			'bloom_filter = ' || quote_literal(bloom_filter)));
	reason := 'It rewrites the table and its indexes under an exclusive lock. '
		'Drop the needless indexes first.';
	RETURN NEXT;
END
$$;
COMMENT ON FUNCTION mergetree.advise(regclass)
	IS 'options that suit a table, its expected size, and the statement that converts it';
