
-- Checking

CREATE FUNCTION mergetree.check_table("table" regclass)
	RETURNS TABLE (part text, problem text)
	AS 'MODULE_PATHNAME', 'mt_sql_check_table' LANGUAGE c STRICT;
COMMENT ON FUNCTION mergetree.check_table(regclass)
	IS 'read every part of a table, and list the damaged ones';
