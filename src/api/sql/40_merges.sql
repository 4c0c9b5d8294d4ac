-- Merges, and the views on parts.  Each view calls its function once per table, so
-- that a condition on table_name keeps it from locking and reading the others.

CREATE FUNCTION mergetree.optimize("table" regclass, partition_id text DEFAULT NULL,
	final boolean DEFAULT false)
	RETURNS void AS 'MODULE_PATHNAME', 'mt_sql_optimize' LANGUAGE c;
COMMENT ON FUNCTION mergetree.optimize(regclass, text, boolean)
	IS 'merge now; final leaves one part per partition, with deletions and ttl applied';

CREATE FUNCTION mergetree.stop_merges("table" regclass)
	RETURNS void AS 'MODULE_PATHNAME', 'mt_sql_stop_merges' LANGUAGE c;
COMMENT ON FUNCTION mergetree.stop_merges(regclass) IS 'pause a table''s background merges';

CREATE FUNCTION mergetree.start_merges("table" regclass)
	RETURNS void AS 'MODULE_PATHNAME', 'mt_sql_start_merges' LANGUAGE c;
COMMENT ON FUNCTION mergetree.start_merges(regclass) IS 'resume a table''s background merges';

CREATE VIEW mergetree.stored_tables AS
	SELECT c.oid::regclass AS table_name, c.reloptions
	FROM pg_catalog.pg_class c
	WHERE c.relkind IN ('r', 'm')
		AND c.relam = (SELECT oid FROM pg_catalog.pg_am WHERE amname = 'mergetree');
COMMENT ON VIEW mergetree.stored_tables IS 'the tables that the other views draw on';

CREATE FUNCTION mergetree.parts_of(regclass)
	RETURNS TABLE (partition_id text, name text, active boolean, level integer, rows bigint,
		deleted_rows bigint, granules bigint, bytes_on_disk bigint, uncompressed_bytes bigint,
		path text, created_at timestamptz, form text, retired_at timestamptz, retired_by xid)
	AS 'MODULE_PATHNAME', 'mt_sql_parts_of' LANGUAGE c STABLE STRICT ROWS 20;
COMMENT ON FUNCTION mergetree.parts_of(regclass) IS 'one table''s rows of mergetree.parts';

CREATE VIEW mergetree.parts AS
	SELECT t.table_name, p.* FROM mergetree.stored_tables t, mergetree.parts_of(t.table_name) p;
COMMENT ON VIEW mergetree.parts IS 'active parts, and retired ones that are still stored';

CREATE FUNCTION mergetree.partitions_of(regclass)
	RETURNS TABLE (partition_id text, active_parts bigint, rows bigint, deleted_rows bigint,
		bytes_on_disk bigint, merge_state text, cause text, reason text,
		next_merge_at timestamptz)
	AS 'MODULE_PATHNAME', 'mt_sql_partitions_of' LANGUAGE c STABLE STRICT ROWS 10;
COMMENT ON FUNCTION mergetree.partitions_of(regclass)
	IS 'one table''s rows of mergetree.partitions';

CREATE VIEW mergetree.partitions AS
	SELECT t.table_name, p.*
	FROM mergetree.stored_tables t, mergetree.partitions_of(t.table_name) p;
COMMENT ON VIEW mergetree.partitions
	IS 'each partition''s size, and whether it is being merged or why not';

CREATE FUNCTION mergetree.columns_of(regclass)
	RETURNS TABLE (column_name text, compressed_bytes bigint, uncompressed_bytes bigint,
		encodings text)
	AS 'MODULE_PATHNAME', 'mt_sql_columns_of' LANGUAGE c STABLE STRICT ROWS 10;
COMMENT ON FUNCTION mergetree.columns_of(regclass) IS 'one table''s rows of mergetree.columns';

CREATE VIEW mergetree.columns AS
	SELECT t.table_name, c.* FROM mergetree.stored_tables t, mergetree.columns_of(t.table_name) c;
COMMENT ON VIEW mergetree.columns IS 'each column''s size and encodings in the active parts';

CREATE FUNCTION mergetree.mutations_of(regclass)
	RETURNS TABLE (kind text, mutation_id bigint, command text, created_at timestamptz,
		parts_to_do bigint, rows bigint)
	AS 'MODULE_PATHNAME', 'mt_sql_mutations_of' LANGUAGE c STABLE STRICT ROWS 1;
COMMENT ON FUNCTION mergetree.mutations_of(regclass)
	IS 'one table''s rows of mergetree.mutations';

CREATE VIEW mergetree.mutations AS
	SELECT t.table_name, m.* FROM mergetree.stored_tables t, mergetree.mutations_of(t.table_name) m;
COMMENT ON VIEW mergetree.mutations IS 'patches and lazy expressions not yet folded in';

CREATE FUNCTION mergetree.totals_of(regclass)
	RETURNS TABLE (index_granularity bigint, parts_to_delay_insert bigint,
		parts_to_throw_insert bigint, max_parts_in_total bigint, partitions bigint,
		active_parts bigint, max_parts_in_partition bigint, rows bigint, deleted_rows bigint,
		bytes_on_disk bigint, uncompressed_bytes bigint, retired_bytes bigint,
		merges_stopped boolean, delayed_inserts bigint, rejected_inserts bigint,
		write_amplification float8, parts_added_per_second float8,
		parts_removed_per_second float8, merge_failures bigint)
	AS 'MODULE_PATHNAME', 'mt_sql_totals_of' LANGUAGE c STABLE STRICT ROWS 1;
COMMENT ON FUNCTION mergetree.totals_of(regclass) IS 'one table''s figures in mergetree.tables';

CREATE VIEW mergetree.tables AS
	SELECT t.table_name, coalesce(o.engine, 'plain') AS engine, o.order_by, o.partition_by,
		o.ttl, t.reloptions AS options, totals.*
	FROM mergetree.stored_tables t,
		LATERAL (SELECT max(option_value) FILTER (WHERE option_name = 'engine') AS engine,
				max(option_value) FILTER (WHERE option_name = 'order_by') AS order_by,
				max(option_value) FILTER (WHERE option_name = 'partition_by') AS partition_by,
				max(option_value) FILTER (WHERE option_name = 'ttl') AS ttl
			FROM pg_catalog.pg_options_to_table(t.reloptions)) o,
		mergetree.totals_of(t.table_name) totals;
COMMENT ON VIEW mergetree.tables
	IS 'each table''s options and totals, and its counters since the server started';

CREATE FUNCTION mergetree.running_merges()
	RETURNS TABLE (table_name regclass, pid integer, partition_id text, source_parts integer,
		progress float8, elapsed interval, purpose text, background boolean,
		source_rows bigint, source_bytes bigint, bytes_written bigint)
	AS 'MODULE_PATHNAME', 'mt_sql_running_merges' LANGUAGE c ROWS 2;
COMMENT ON FUNCTION mergetree.running_merges() IS 'the rows of mergetree.merges';

CREATE VIEW mergetree.merges AS SELECT * FROM mergetree.running_merges();
COMMENT ON VIEW mergetree.merges IS 'the merges that are running now, and their progress';

CREATE FUNCTION mergetree.part_events()
	RETURNS TABLE (table_name regclass, event_time timestamptz, event text, partition_id text,
		part_name text, source_parts integer, rows bigint, bytes bigint, duration interval,
		error text)
	AS 'MODULE_PATHNAME', 'mt_sql_part_events' LANGUAGE c;
COMMENT ON FUNCTION mergetree.part_events() IS 'the rows of mergetree.part_log';

CREATE VIEW mergetree.part_log AS SELECT * FROM mergetree.part_events();
COMMENT ON VIEW mergetree.part_log IS 'recent inserts, folds, merges, removals and failures';

CREATE FUNCTION mergetree.retired_parts_lifetime() RETURNS integer
	AS 'MODULE_PATHNAME', 'mt_sql_retired_parts_lifetime' LANGUAGE c;
COMMENT ON FUNCTION mergetree.retired_parts_lifetime()
	IS 'seconds for which retired parts are being kept for standbys; 0 if there is none';

GRANT SELECT ON mergetree.parts, mergetree.partitions, mergetree.columns, mergetree.mutations,
	mergetree.tables, mergetree.merges, mergetree.part_log TO PUBLIC;
