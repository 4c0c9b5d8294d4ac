-- Four years of NOAA's daily weather in Seattle and New York, through vega-datasets.
\set ON_ERROR_STOP on
CREATE TABLE weather (location text, date date, precipitation numeric(5, 1), temp_max real, temp_min float8, wind numeric, weather text)
:using :with (order_by = 'location, date', index_granularity = 64)
;
\copy weather FROM 'test/real/data/weather.csv' (FORMAT csv, HEADER)
ANALYZE weather;
SELECT count(*), md5(string_agg(w::text, ',' ORDER BY location, date)) FROM weather w;
SELECT location, date_trunc('quarter', date), sum(precipitation), max(temp_max), min(temp_min), avg(wind) FROM weather GROUP BY 1, 2 ORDER BY 1, 2;
SELECT weather, count(*), round(avg(temp_max - temp_min)::numeric, 6), var_pop(wind) FROM weather GROUP BY 1 ORDER BY 1;
SELECT date, avg(precipitation) OVER (ORDER BY date ROWS 6 PRECEDING) FROM weather WHERE location = 'Seattle' AND date BETWEEN '2015-12-01' AND '2015-12-31' ORDER BY 1;
SELECT s.weather, n.weather, count(*) FROM weather s JOIN weather n USING (date) WHERE s.location = 'Seattle' AND n.location = 'New York' GROUP BY 1, 2 ORDER BY 1, 2;
SELECT * FROM weather WHERE temp_max = 12.8::real AND temp_min < 2.5 ORDER BY 1, 2;
SELECT * FROM weather ORDER BY location DESC, date DESC LIMIT 5;
