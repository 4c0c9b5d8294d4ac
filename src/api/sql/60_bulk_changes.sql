CREATE FUNCTION mergetree.drop_partition("table" regclass, partition_id text) RETURNS bigint
	AS 'MODULE_PATHNAME', 'mt_sql_drop_partition' LANGUAGE c STRICT;
COMMENT ON FUNCTION mergetree.drop_partition(regclass, text)
	IS 'remove a partition without reading it; returns the number of its stored rows';

CREATE FUNCTION mergetree.mutate("table" regclass, set text, "where" text DEFAULT NULL)
	RETURNS void AS 'MODULE_PATHNAME', 'mt_sql_mutate' LANGUAGE c;
COMMENT ON FUNCTION mergetree.mutate(regclass, text, text)
	IS 'an update that shows at commit, and is written by later merges';
