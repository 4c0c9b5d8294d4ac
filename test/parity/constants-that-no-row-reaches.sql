-- An expression that pruning would like to know fails only if a row gets as far as it.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE TABLE t (k int, kind text, at date) :using :with (order_by = 'k')
;
INSERT INTO t SELECT g, 'number', date '2026-01-01' + g FROM generate_series(1, 3000) g;
SET plan_cache_mode = force_generic_plan;
PREPARE by_cast(text, text) AS SELECT count(*) FROM t WHERE kind = $1 AND k = $2::int;
EXECUTE by_cast('word', 'x');
EXECUTE by_cast('number', '7');
EXECUTE by_cast('number', 'x');
PREPARE by_others(text, int) AS SELECT count(*) FROM t
WHERE kind = $1 AND (k IN (1, 10 / $2) OR at < make_date(2026, $2, 5) OR kind LIKE chr($2) || '%');
EXECUTE by_others('word', 0);
EXECUTE by_others('number', 2);
SELECT o.kind, (SELECT count(*) FROM t WHERE kind = o.kind AND k = o.value::int)
FROM (VALUES ('number', '1'), ('word', 'x'), ('number', '2')) o(kind, value);
SET mergetree.vectorize = off;
EXECUTE by_cast('word', 'x');
EXECUTE by_cast('number', 'x');
