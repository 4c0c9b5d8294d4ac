-- Extremes that tie, expanded aggregate states, a join's dictionary that gains a NULL, and spreads as window functions.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TABLE f (id int, k int, span interval) :using :with (order_by = 'id')
;
CREATE TABLE d (k int, label text) :using :with (order_by = 'k')
;
INSERT INTO f SELECT g, g % 80, CASE WHEN g <= 1500 THEN interval '1 day' ELSE '24 hours' END FROM generate_series(1, 3000) g;
INSERT INTO d SELECT g, 'label ' || g % 63 FROM generate_series(0, 63) g;
ANALYZE f, d;
-- Of equal values, the later one is kept.
SELECT min(span), max(span) FROM f;
SELECT id % 2, min(span), max(span) FROM f GROUP BY 1 ORDER BY 1;
-- array_append() returns an expanded array that lives with the aggregate.
CREATE AGGREGATE gather(anycompatible) (sfunc = array_append, stype = anycompatiblearray, combinefunc = array_cat, initcond = '{}');
CREATE FUNCTION with_zero(anycompatiblearray) RETURNS anycompatiblearray LANGUAGE plpgsql AS 'BEGIN $1[0] := 0; RETURN $1; END';
CREATE AGGREGATE gather_from_zero(anycompatible) (sfunc = array_append, stype = anycompatiblearray, combinefunc = array_cat, finalfunc = with_zero);
SELECT cardinality(a), (SELECT sum(x) FROM unnest(a) x) FROM (SELECT gather(id) a FROM f) s;
SELECT k, cardinality(gather(id)), array_dims(gather_from_zero(id)) FROM f WHERE k < 3 GROUP BY ROLLUP (k) ORDER BY k;
-- The 63 labels and the NULL of lone rows fill the dictionary, which is read twice for one batch.
SELECT count(*), min(x), max(x), sum(length(x)) FROM (SELECT CASE WHEN id % 2 = 0 THEN label ELSE label || '!' END x FROM f LEFT JOIN d USING (k)) s;
-- Window aggregates that are left to PostgreSQL, below an operator that takes batches.
SELECT max(s), min(v) FROM (SELECT stddev(id) OVER w s, var_pop(id::int8) OVER w v FROM f WINDOW w AS (PARTITION BY k)) x;
