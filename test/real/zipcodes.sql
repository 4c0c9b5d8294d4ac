-- 42,049 US postal codes, from GeoNames (CC BY 4.0), through vega-datasets.
\set ON_ERROR_STOP on
CREATE TABLE zipcodes (zip_code char(5) PRIMARY KEY, latitude float8, longitude numeric, city text, state varchar(2), county text)
:using :with (order_by = 'state, city', index_granularity = 512, bloom_filter = 'county')
;
\copy zipcodes FROM 'test/real/data/zipcodes.csv' (FORMAT csv, HEADER)
ANALYZE zipcodes;
SELECT count(*), md5(string_agg(z::text, ',' ORDER BY zip_code)) FROM zipcodes z;
SELECT state, count(*), count(DISTINCT county), min(latitude), max(longitude), avg(longitude) FROM zipcodes GROUP BY 1 ORDER BY 1;
SELECT city, count(DISTINCT state) AS states FROM zipcodes GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 15;
SELECT * FROM zipcodes WHERE state = 'NY' AND city LIKE 'New%' ORDER BY zip_code;
SELECT * FROM zipcodes WHERE county = 'Suffolk' AND latitude BETWEEN 40.9 AND 41 ORDER BY zip_code;
SELECT * FROM zipcodes WHERE zip_code IN ('00501', '99950', '10001', '00000') ORDER BY 1;
SELECT left(zip_code, 1), count(*) FILTER (WHERE city ILIKE '%ville'), max(length(city)) FROM zipcodes GROUP BY 1 ORDER BY 1;
SELECT DISTINCT ON (state) state, zip_code, latitude FROM zipcodes ORDER BY state, latitude DESC, zip_code;
SELECT a.state, count(*) FROM zipcodes a JOIN zipcodes b ON b.city = a.county AND b.state = a.state GROUP BY 1 ORDER BY 1;
UPDATE zipcodes SET city = upper(city) WHERE state IN ('PR', 'TX');
DELETE FROM zipcodes WHERE longitude > 0;
SELECT count(*), md5(string_agg(z::text, ',' ORDER BY zip_code)) FROM zipcodes z;
