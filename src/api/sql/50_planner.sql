CREATE FUNCTION mergetree.refuse_second_row(bigint) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'mt_refuse_second_row';
COMMENT ON FUNCTION mergetree.refuse_second_row(bigint) IS 'Stands in plans for the check that a scalar subquery gives one row at most';

-- PostgreSQL postpones a column that costs more than ten operators.
CREATE FUNCTION mergetree.after_sort() RETURNS boolean
LANGUAGE c STABLE PARALLEL SAFE COST 11 AS 'MODULE_PATHNAME', 'mt_after_sort';
COMMENT ON FUNCTION mergetree.after_sort() IS 'Marks in plans a column that is to be computed after ORDER BY ... LIMIT, as its subquery would be';

GRANT EXECUTE ON FUNCTION mergetree.refuse_second_row(bigint), mergetree.after_sort() TO PUBLIC;
