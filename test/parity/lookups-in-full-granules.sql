-- Single keys and ranges in granules so large that their keys are searched by sample.
\pset format unaligned
\pset tuples_only on
CREATE TABLE t (a int, b int, s text, v bigint)
:using :with (order_by = 'a, b DESC')
;
INSERT INTO t
SELECT g / 2500, nullif(g % 2500 / (1 + g / 2500 * 16) * 2, 40), md5((g / 3)::text), hashint4(g)
FROM generate_series(0, 9999) g;
CREATE TABLE by_text :using :with (order_by = 's', compression = 'none')
AS TABLE t;
CREATE TABLE by_expression :using :with (order_by = 'abs(v) % 1000 NULLS FIRST')
AS TABLE t;
CREATE FUNCTION digest(query text, low int, high int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text := '';
	found text;
BEGIN
	FOR i IN low .. high LOOP
		EXECUTE 'SELECT (count(*), sum(v)) FROM ' || query INTO found USING i;
		result := md5(result || found);
	END LOOP;
	RETURN result;
END $$;
SELECT digest('t WHERE a = $1', -1, 4);
SELECT digest(format('t WHERE a = %s AND b %s $1', a, op), first, first + 70)
FROM (VALUES (0, -1), (0, 4930), (1, -1), (3, 35)) v(a, first), unnest('{=,<,>=}'::text[]) op;
SELECT digest('by_text WHERE s = md5($1::text)', 3200, 3340);
SELECT digest('by_text WHERE s BETWEEN to_hex($1) AND to_hex($1 + 1)', 200, 256);
SELECT digest('by_expression WHERE abs(v) % 1000 = $1', 930, 1000);
