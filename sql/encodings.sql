-- Every type and every shape of data comes back from a part as it went in.
SET timezone = 'UTC';
SET extra_float_digits = 1;
CREATE SCHEMA encodings;
SET search_path = encodings, public;

CREATE FUNCTION bits(i bigint, stream int) RETURNS bigint IMMUTABLE
    RETURN hashint8extended(i, stream);
CREATE FUNCTION pick(i bigint, stream int, n int) RETURNS int IMMUTABLE
    RETURN (bits(i, stream) & 2147483647) % n;

-- Copy a heap table with a column id, and count the rows that differ when read
-- whole, when a few rows of each granule are read, and when fetched one by one.
CREATE FUNCTION round_trip(source text, options text DEFAULT '',
    OUT whole bigint, OUT chosen bigint, OUT fetched bigint, OUT problems bigint)
LANGUAGE plpgsql AS $$
DECLARE
    differences text := format('SELECT count(*)
        FROM (SELECT id, s::text FROM %I s WHERE %%1$s) s
        FULL JOIN (SELECT id, c::text FROM stored c WHERE %%1$s) c USING (id)
        WHERE s.s IS DISTINCT FROM c.c', source);
BEGIN
    SET LOCAL client_min_messages = warning;
    DROP TABLE IF EXISTS stored;
    EXECUTE format('CREATE TABLE stored USING mergetree WITH (order_by = id %s) AS TABLE %I',
                   options, source);
    EXECUTE format(differences, 'true') INTO whole;
    EXECUTE format('SELECT (%s) + (%s)', format(differences, 'id % 7 = 3'),
                   format(differences, 'id % 2500 = 1')) INTO chosen;
    EXECUTE format('SELECT count(*) FROM (SELECT ctid AS tid, id FROM stored WHERE id %% 997 = 1) t
                    JOIN %I s USING (id)
                    WHERE (SELECT c::text FROM stored c WHERE ctid = tid) IS DISTINCT FROM s::text',
                   source) INTO fetched;
    SELECT count(*) INTO problems FROM mergetree.check_table('stored');
END $$;

CREATE VIEW chosen_encodings AS
SELECT column_name, encodings FROM mergetree.columns WHERE table_name::text = 'stored';

-- Numbers
CREATE TABLE numbers AS
SELECT i AS id, 7 AS same, NULL::int AS nothing,
       pick(i, 1, 1000) AS packed, bits(i, 2) AS wide, 1000 * pick(i, 3, 90) - 5000 AS stepped,
       bits(i / 9, 4) % 1000000 AS runs, bits(pick(i, 5, 40), 6) AS few,
       i::bigint * 60000000 + pick(i, 7, 5) AS rising,
       CASE WHEN pick(i, 8, 50) = 0 THEN bits(i, 9) ELSE pick(i, 10, 16) END AS outliers,
       CASE WHEN pick(i, 11, 30) = 0 THEN pick(i, 12, 100000) END AS sparse,
       CASE WHEN pick(i, 13, 6) > 0 THEN pick(i, 14, 60000) END AS gaps,
       (ARRAY[-9223372036854775807 - 1, 9223372036854775807, 0, 1, NULL])[1 + pick(i, 15, 5)] AS extremes,
       nullif(pick(i, 16, 3), 2) = 1 AS flag,
       (pick(i, 17, 100000) / 100.0)::numeric(12, 2) AS money,
       round(pick(i, 18, 100000) / 1000.0, pick(i, 19, 4)) AS scales,
       CASE WHEN i < 9000 THEN i WHEN i % 3 = 0 THEN 'NaN' ELSE i * 1e30 END AS huge,
       pick(i, 20, 100000) / 1000::float8 AS decimal8, (pick(i, 21, 9999) / 10.0)::float4 AS decimal4,
       sqrt(i) AS real8, sqrt(i)::float4 AS real4,
       CASE WHEN pick(i, 22, 40) = 0
            THEN (ARRAY['NaN', 'Infinity', '-Infinity', '-0', '1e-300', NULL])[1 + pick(i, 23, 6)]::float8
            ELSE pick(i, 24, 5000) / 100::float8 END AS odd_floats
FROM generate_series(1, 12000) i;
SELECT * FROM round_trip('numbers');
SELECT * FROM chosen_encodings WHERE column_name <> 'huge';

-- Every bit width
CREATE TABLE widths (id int, n bigint);
INSERT INTO widths SELECT i, bits(i, 1) >> (i / 100) FROM generate_series(0, 6399) i;
SELECT * FROM round_trip('widths', ', index_granularity = 100');

-- Text
CREATE TABLE strings AS
SELECT i AS id, 'same'::text AS same, (ARRAY['red', 'green', '', NULL])[1 + pick(i, 1, 4)] AS few,
       'https://example.org/' || to_hex(pick(p, 2, 300)) || '?item=' || pick(p, 3, 9000000) AS repeated,
       CASE WHEN i % 10 > 0 THEN md5(i::text) END AS distinct_text,
       CASE WHEN i % 50 = 0 THEN repeat(md5(i::text), 6) || chr(33 + pick(i, 4, 90))
            ELSE left(md5(i::text), i % 33) END AS lengths,
       sha256(i::text::bytea) AS noise, md5((i / 5)::text)::uuid AS visits,
       jsonb_build_object('kind', 'page view', 'number', i, 'tags', '["one", "two"]'::jsonb) AS document
FROM (SELECT i, pick(i, 5, 3000) AS p FROM generate_series(1, 9000) i) s;
SELECT * FROM round_trip('strings');
SELECT * FROM chosen_encodings WHERE column_name <> 'document';

-- The compression option decides what wraps a block.
CREATE TABLE logs AS
SELECT i AS id, repeat('request served ', 5) || i AS line FROM generate_series(1, 2000) i;
SELECT * FROM round_trip('logs', ', compression = none');
SELECT * FROM chosen_encodings WHERE column_name = 'line';
SELECT * FROM round_trip('logs', ', compression = lz4');
SELECT * FROM chosen_encodings WHERE column_name = 'line';
SELECT * FROM round_trip('logs', ', compression = zstd, compression_level = 9');
SELECT * FROM chosen_encodings WHERE column_name = 'line';

-- Other types
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN positive AS numeric CHECK (VALUE > 0);
CREATE TABLE types AS
SELECT i AS id, (n % 256 - 128)::"char" AS tiny, (n - 500)::int2 AS small, (4294967295 - n)::oid AS object,
       (n % 9)::text::char(3) AS padded, ('n' || n)::varchar(9) AS bounded, ('n' || n)::name AS named,
       date '2000-01-01' + n AS day, time '12:00' + n * interval '1 s' AS clock,
       timetz '12:00+03' + n * interval '1 s' AS zoned,
       CASE WHEN n = 7 THEN 'infinity' ELSE timestamptz '2026-01-01' + n * interval '1 h' END AS moment,
       n * interval '1 month 1 day 1 s' AS span, n::money AS cash, (n + 0.5)::positive AS amount,
       n::bit(10) AS fixed_bits, n::bit(13)::varbit AS some_bits, inet '10.0.0.0' + n AS address,
       ('08002b01' || lpad(to_hex(n), 4, '0'))::macaddr AS hardware, ('0/' || to_hex(n))::pg_lsn AS lsn,
       ('(' || n || ',1)')::tid AS place, n::text::xid8 AS xact,
       point(n, 0.5) AS spot, box(point(0, 0), point(n, n)) AS area,
       polygon(box(point(0, 0), point(n, n))) AS shape, ('{"n": ' || n || '}')::json AS note,
       array_to_tsvector(ARRAY['w' || coalesce(n, 0)]) AS words, ('w' || n)::tsquery AS wanted,
       ARRAY[n, NULL]::int8[] AS list, array_fill(n::float8, ARRAY[2, 10]) AS grid,
       (coalesce(n, 0) || ' 2')::int2vector AS shorts, int8range(n, 2000) AS extent,
       int4multirange(int4range(0, n)) AS extents, (enum_range(NULL::mood))[1 + n % 3] AS feeling,
       (n, 'x')::pair AS both_of
FROM (SELECT i, nullif(pick(i, 1, 1000), 5) AS n FROM generate_series(1, 1500) i) s;
SELECT * FROM round_trip('types', ', index_granularity = 700');

-- Large values make small granules.
CREATE TABLE large AS
SELECT i AS id, repeat(md5(i::text), 200000) AS body FROM generate_series(1, 4) i;
CREATE TABLE large_stored USING mergetree WITH (order_by = id) AS TABLE large;
SELECT rows, granules FROM mergetree.parts WHERE table_name = 'large_stored'::regclass;
SELECT count(*) FROM large JOIN large_stored s USING (id) WHERE s.body = large.body;

-- The sorter gives PostgreSQL's order, and keeps ties in order of arrival.
CREATE FUNCTION misplaced(source text, key text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE format('CREATE TABLE sorted USING mergetree WITH (order_by = %L) AS
                    SELECT * FROM %I ORDER BY id', key, source);
    EXECUTE format('SELECT count(*) FROM (SELECT row_number() OVER (ORDER BY ctid)
                        <> row_number() OVER (ORDER BY %s, id) AS wrong FROM sorted) s WHERE wrong',
                   key) INTO result;
    DROP TABLE sorted;
    RETURN result;
END $$;
SELECT key, misplaced(source, key) FROM (VALUES
    ('numbers', 'flag, extremes DESC, few, wide'), ('numbers', 'sparse NULLS FIRST, stepped'),
    ('numbers', 'odd_floats DESC NULLS LAST, scales'), ('strings', 'few DESC, repeated, visits'),
    ('types', 'feeling, padded, (small / 100), span')) v (source, key);

-- check_table refuses what it cannot check.
SELECT * FROM mergetree.check_table('numbers');
CREATE ROLE regress_encodings_stranger;
GRANT USAGE ON SCHEMA encodings TO regress_encodings_stranger;
SET ROLE regress_encodings_stranger;
SELECT * FROM mergetree.check_table('stored');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA encodings CASCADE;
DROP ROLE regress_encodings_stranger;
