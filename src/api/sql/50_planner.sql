CREATE FUNCTION mergetree.refuse_second_row(bigint) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'mt_refuse_second_row';
COMMENT ON FUNCTION mergetree.refuse_second_row(bigint) IS 'Stands in plans for the check that a scalar subquery gives one row at most';

GRANT EXECUTE ON FUNCTION mergetree.refuse_second_row(bigint) TO PUBLIC;
