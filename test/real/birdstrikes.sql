-- 10,000 reports from the FAA's Wildlife Strike Database, through vega-datasets.
\set ON_ERROR_STOP on
CREATE TABLE strikes (
    "Airport Name" text, model text, damage text, "Flight Date" date, operator text, state text, phase text,
    size text, species text, time_of_day text, other_cost int, repair_cost bigint, "Cost Total $" numeric, knots smallint)
:using :with (order_by = '"Airport Name", "Flight Date"', partition_by = 'extract(year FROM "Flight Date")', index_granularity = 128)
;
\copy strikes FROM 'test/real/data/birdstrikes.csv' (FORMAT csv, HEADER)
ANALYZE strikes;
SELECT count(*), count(knots), md5(string_agg(s::text, ',' ORDER BY s::text)) FROM strikes s;
SELECT extract(year FROM "Flight Date"), count(*), sum("Cost Total $"), avg(knots) FROM strikes GROUP BY 1 ORDER BY 1;
SELECT phase, size, count(*), max(repair_cost) FROM strikes GROUP BY CUBE (phase, size) ORDER BY 1, 2;
SELECT species, count(*), sum(other_cost + repair_cost) FROM strikes WHERE damage <> 'None' GROUP BY 1 ORDER BY 3 DESC, 1 LIMIT 15;
SELECT time_of_day, percentile_cont(0.5) WITHIN GROUP (ORDER BY knots), stddev(knots) FROM strikes GROUP BY 1 ORDER BY 1;
SELECT knots / 50, count(*) FROM strikes WHERE "Airport Name" LIKE 'CHICAGO%' GROUP BY 1 ORDER BY 1;
SELECT operator, count(*) FROM strikes WHERE knots IS NULL AND "Flight Date" >= '2000-06-01' GROUP BY 1 HAVING count(*) > 10 ORDER BY 1;
SELECT state, count(*) FROM strikes s
WHERE NOT EXISTS (SELECT FROM strikes o WHERE o."Airport Name" = s."Airport Name" AND o.damage = 'Substantial')
GROUP BY 1 ORDER BY 1;
SELECT model, "Flight Date", "Cost Total $" FROM strikes ORDER BY 3 DESC, 2, 1 LIMIT 10;
