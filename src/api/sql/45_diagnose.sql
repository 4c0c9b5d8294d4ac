-- diagnose() puts into words what the views show.  It runs with the caller's rights.

CREATE TYPE mergetree.finding AS (finding text, detail text, advice text);
COMMENT ON TYPE mergetree.finding IS 'a row of mergetree.diagnose()';

CREATE FUNCTION mergetree.key_scatter(regclass)
	RETURNS TABLE (scatter float8, key_column text, key_span float8, partitioned_on_key boolean,
		partitioned_on_time boolean)
	AS 'MODULE_PATHNAME', 'mt_sql_key_scatter' LANGUAGE c STABLE STRICT ROWS 1;
COMMENT ON FUNCTION mergetree.key_scatter(regclass)
	IS 'in how many partitions a value of the first sort key must be looked for';

CREATE FUNCTION mergetree.diagnose_counts(t mergetree.tables)
	RETURNS SETOF mergetree.finding LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
	(SELECT 'crowded partition',
		format('Partition "%s" has %s active parts. Inserts are delayed from %s '
			'(parts_to_delay_insert) and refused from %s (parts_to_throw_insert). '
			'%s have been delayed and %s refused. '
			'The table gains %s parts a second, and merges remove %s.',
			p.partition_id, p.active_parts, t.parts_to_delay_insert, t.parts_to_throw_insert,
			t.delayed_inserts, t.rejected_inserts, round(t.parts_added_per_second::numeric, 1),
			round(t.parts_removed_per_second::numeric, 1)),
		CASE p.merge_state
			WHEN 'cannot_select' THEN format('Let merges run again: %s.', p.reason)
			WHEN 'merging' THEN 'Wait for merges to catch up, or insert in larger batches.'
			ELSE 'No merge can help. Raise the thresholds, or choose a finer partition_by.'
		END
	FROM mergetree.partitions_of(t.table_name) p
	WHERE 2 * p.active_parts > least(t.parts_to_delay_insert, t.parts_to_throw_insert, 200)
	ORDER BY p.active_parts DESC, p.partition_id LIMIT 5)
	UNION ALL
	SELECT 'crowded table',
		format('The table has %s active parts in %s partitions. Inserts are refused from %s '
			'(max_parts_in_total).', t.active_parts, t.partitions, t.max_parts_in_total),
		'Choose a coarser partition_by, drop old partitions, or raise max_parts_in_total.'
	WHERE 2 * t.active_parts > t.max_parts_in_total
$$;
COMMENT ON FUNCTION mergetree.diagnose_counts(mergetree.tables) IS 'a step of diagnose';

CREATE FUNCTION mergetree.diagnose_lock_holders(t mergetree.tables)
	RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
	SELECT string_agg(DISTINCT coalesce('process ' || l.pid, 'a prepared transaction'), ', ')
	FROM pg_locks l
	WHERE l.granted AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
		AND (l.relation = t.table_name AND l.mode = 'AccessExclusiveLock'
			OR l.classid = 'pg_class'::regclass AND l.objid = t.table_name)
$$;
COMMENT ON FUNCTION mergetree.diagnose_lock_holders(mergetree.tables) IS 'a step of diagnose';

CREATE FUNCTION mergetree.diagnose_merges(t mergetree.tables)
	RETURNS SETOF mergetree.finding LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
	WITH partitions AS MATERIALIZED (SELECT * FROM mergetree.partitions_of(t.table_name)),
	causes AS (
		SELECT DISTINCT ON (merge_state, CASE WHEN merge_state = 'cannot_select' THEN cause END)
			*, format('Partition "%s" has %s active part%s: %s.', partition_id, active_parts,
				CASE WHEN active_parts > 1 THEN 's' END, reason) AS sentence,
			merge_state = 'merging' AND t.parts_added_per_second > t.parts_removed_per_second
				AND 2 * active_parts > least(t.parts_to_delay_insert, t.parts_to_throw_insert)
				AS behind
		FROM partitions
		ORDER BY merge_state, CASE WHEN merge_state = 'cannot_select' THEN cause END,
			active_parts DESC, partition_id)
	SELECT
		CASE WHEN behind THEN 'merging too slowly'
			WHEN merge_state = 'merging' THEN 'merging'
			WHEN merge_state = 'cannot_select' THEN 'cannot merge'
			ELSE 'nothing to merge'
		END,
		sentence || CASE WHEN merge_state = 'merging' THEN
			format(' The table gains %s parts a second, and merges remove %s.',
				round(t.parts_added_per_second::numeric, 1),
				round(t.parts_removed_per_second::numeric, 1))
			ELSE '' END,
		CASE WHEN behind THEN 'Insert in larger batches, touch fewer partitions in each insert, '
				'or raise mergetree.max_merge_workers.'
			WHEN cause = 'stopped' THEN
				format('Run SELECT mergetree.start_merges(%L).', t.table_name)
			WHEN cause = 'failing' THEN
				format('See mergetree.part_log and the server log, and run SELECT * FROM '
					'mergetree.check_table(%L). The merge is retried by itself.', t.table_name)
			WHEN cause = 'lock_held' THEN
				format('End the transaction that holds the lock (%s).',
					coalesce(mergetree.diagnose_lock_holders(t), 'it has just ended'))
			WHEN cause = 'no_disk' THEN
				'Free disk space: a merge needs twice its size beyond mergetree.min_free_disk.'
			WHEN cause = 'no_worker' THEN
				format('Raise mergetree.max_merge_workers (%s) or max_worker_processes (%s).',
					current_setting('mergetree.max_merge_workers'),
					current_setting('max_worker_processes'))
			WHEN cause = 'standby' THEN 'Run mergetree.diagnose on the primary.'
			WHEN cause = 'full_size' THEN 'Nothing is wrong. For fewer parts, raise '
				'mergetree.max_part_size.'
			WHEN cause IN ('not_worth_it', 'temporary') THEN
				format('Nothing is wrong. For one part now, run SELECT mergetree.optimize(%L).',
					t.table_name)
			ELSE 'Nothing is wrong.'
		END
	FROM causes
	WHERE merge_state <> 'nothing_to_merge'
		OR NOT EXISTS (SELECT FROM causes WHERE merge_state <> 'nothing_to_merge')
$$;
COMMENT ON FUNCTION mergetree.diagnose_merges(mergetree.tables) IS 'a step of diagnose';

CREATE FUNCTION mergetree.diagnose_space(t mergetree.tables)
	RETURNS SETOF mergetree.finding LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
	WITH retired AS MATERIALIZED (
		SELECT * FROM mergetree.parts_of(t.table_name) WHERE NOT active),
	holders (holder, age, advice) AS (
		SELECT format('Process %s (user %s, application "%s", in a transaction since %s)',
				pid, usename, application_name, date_trunc('second', xact_start)),
			greatest(age(backend_xmin), age(backend_xid)),
			CASE WHEN datname IS NULL THEN 'End the long query on that standby.'
				ELSE format('End that transaction, or run SELECT pg_terminate_backend(%s).', pid)
			END
		FROM pg_stat_activity
		WHERE pid <> pg_backend_pid() AND (datname = current_database() OR datname IS NULL)
			AND backend_type IS DISTINCT FROM 'mergetree worker'
			AND backend_type IS DISTINCT FROM 'autovacuum worker'
		UNION ALL
		SELECT format('Prepared transaction "%s"', gid), age(transaction),
			format('Run COMMIT PREPARED %L, or roll it back.', gid)
		FROM pg_prepared_xacts WHERE database = current_database()
		UNION ALL
		SELECT format('Replication slot "%s"', slot_name), age(xmin),
			'End the long query on that standby, or drop the slot if it is no longer used.'
		FROM pg_replication_slots)
	(SELECT 'old snapshot',
		format('%s keeps %s retired parts of %s on disk.', holder, count(*),
			pg_size_pretty(sum(bytes_on_disk))),
		advice
	FROM holders JOIN retired ON age >= age(retired_by)
	GROUP BY holder, age, advice ORDER BY age DESC, holder LIMIT 3)
	UNION ALL
	SELECT 'parts kept for standbys',
		format('%s retired parts of %s are kept for %s seconds, for queries on standbys.',
			count(*), pg_size_pretty(sum(bytes_on_disk)), mergetree.retired_parts_lifetime()),
		'To get the space back sooner, lower mergetree.old_parts_lifetime and turn on '
			'hot_standby_feedback.'
	FROM retired
	WHERE retired_at > now() - mergetree.retired_parts_lifetime() * interval '1 second'
		AND mergetree.retired_parts_lifetime() > 0
	HAVING count(*) > 0
$$;
COMMENT ON FUNCTION mergetree.diagnose_space(mergetree.tables) IS 'a step of diagnose';

CREATE FUNCTION mergetree.diagnose_partition_key(t mergetree.tables)
	RETURNS SETOF mergetree.finding LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
	WITH none AS (SELECT format('ALTER TABLE %s RESET (partition_by)', t.table_name) AS statement),
	key AS MATERIALIZED (SELECT * FROM mergetree.key_scatter(t.table_name))
	SELECT 'partition key scatters the sort key',
		format('With partition_by = %L, a value of the first sort key lies within the range of '
			'%s of the %s partitions, so a granule spans about %s times as many keys as it '
			'would without partitions.', t.partition_by, round(scatter), t.partitions,
			round(scatter)),
		format('Partitions do not make queries faster: run %s.', statement) ||
		CASE WHEN key_column IS NOT NULL AND key_span IS NOT NULL THEN
			format(' If you need them, use ranges of the key, such as partition_by = %L.',
				format('%I / %s', key_column,
					(10 ^ ceil(log(greatest(1, key_span / t.partitions))))::numeric(20)))
			ELSE ' If you need them, use ranges of the first sort key, or of a time.' END
	FROM key, none
	WHERE CASE WHEN partitioned_on_key THEN scatter >= 1.5
		ELSE NOT partitioned_on_time AND scatter >= 8 END
	UNION ALL
	SELECT 'skewed partitions',
		format('With partition_by = %L, partition "%s" holds %s%% of the rows, and the other %s '
			'share the rest.', t.partition_by, partition_id, round(100.0 * rows / t.rows),
			t.partitions - 1),
		format('Choose an expression whose values are about equally common, such as a month, '
			'or run %s.', statement)
	FROM mergetree.partitions_of(t.table_name), none
	WHERE t.partitions >= 3 AND t.rows > 0 AND rows >= 0.75 * t.rows
	UNION ALL
	SELECT 'too many partitions',
		format('With partition_by = %L, the table has %s partitions of %s rows on average. '
			'Parts of different partitions are never merged.', t.partition_by, t.partitions,
			t.rows / t.partitions),
		CASE WHEN (SELECT partitioned_on_time FROM key) THEN
			'Use a longer period, such as date_trunc(''month'', ...) or a year'
			ELSE 'Use a coarser expression' END || format(', or run %s.', statement)
	FROM none
	WHERE t.partitions > 1000 OR t.partitions >= 50 AND t.rows < 8192 * t.partitions
$$;
COMMENT ON FUNCTION mergetree.diagnose_partition_key(mergetree.tables) IS 'a step of diagnose';

CREATE FUNCTION mergetree.diagnose("table" regclass)
	RETURNS SETOF mergetree.finding LANGUAGE plpgsql STABLE STRICT
	SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
	t mergetree.tables;
	name text := (SELECT relname FROM pg_class WHERE oid = "table");
BEGIN
	IF NOT has_table_privilege("table", 'SELECT') OR row_security_active("table") THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('permission denied for table %s', name),
			DETAIL = 'A diagnosis needs the right to read all of its rows.';
	END IF;
	SELECT * INTO t FROM mergetree.tables WHERE table_name = "table";
	IF NOT FOUND THEN
		RAISE wrong_object_type USING MESSAGE = format('"%s" is not a mergetree table', name),
			HINT = 'For a partitioned table, diagnose each partition. '
				'For a heap table, see mergetree.advise().';
	END IF;
	RETURN QUERY SELECT * FROM mergetree.diagnose_counts(t);
	RETURN QUERY SELECT * FROM mergetree.diagnose_merges(t);
	RETURN QUERY SELECT * FROM mergetree.diagnose_space(t);
	RETURN QUERY SELECT * FROM mergetree.diagnose_partition_key(t);
END
$$;
COMMENT ON FUNCTION mergetree.diagnose(regclass)
	IS 'why parts pile up or pruning is poor, and what to change';
