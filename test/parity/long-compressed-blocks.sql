-- Single rows, a few rows and all rows of blocks that are compressed in chunks.
\pset format unaligned
\pset null '(null)'
CREATE TABLE origin USING heap AS
SELECT id, CASE WHEN id % 41 > 0 THEN jsonb_build_object('id', id, 'agent', repeat('Mozilla ', id % 90), 'hash', md5(id::text)) END AS doc,
       CASE WHEN id BETWEEN 500 AND 1100 THEN (SELECT string_agg(sha512(int4send(id * 10 + n)), '') FROM generate_series(1, 8) n)
            ELSE convert_to(repeat((id % 1900)::text, 100), 'UTF8') END AS raw,
       CASE WHEN id = 7 THEN repeat('é', 200000) ELSE repeat('page ', 60) || id % 2000 END AS line
FROM generate_series(1, 3000) id;
CREATE TABLE quick (LIKE origin, PRIMARY KEY (id)) :using :with (order_by = 'id', compression = lz4)
;
CREATE TABLE small (LIKE origin, PRIMARY KEY (id)) :using :with (order_by = 'id', compression = zstd)
;
INSERT INTO quick TABLE origin;
INSERT INTO small TABLE origin;

SELECT format(query, name) FROM unnest(ARRAY['quick', 'small']) name, string_to_table($list$
SELECT sum(hashtext(t::text)) FROM %I t
SELECT id, md5(doc::text), md5(raw), md5(line) FROM %I WHERE id %% 1000 = 7 ORDER BY id
SELECT id, md5(doc::text), md5(raw), md5(line) FROM %I ORDER BY id * 7919 %% 3001 LIMIT 3
SELECT sum(hashtext(t::text)) FROM generate_series(1, 3000, 111) n, LATERAL (SELECT * FROM %I WHERE id = n OFFSET 0) t
$list$, E'\n') query WHERE query <> '' \gexec

-- A few values of the block that a scan has just read whole.
CREATE TABLE plain (id int, first text, second bigint) :using :with (order_by = 'id')
;
INSERT INTO plain SELECT id, md5(id::text), hashint8extended(id, 0) FROM generate_series(1, 8000) id;
SELECT sum(second % 1000) FROM plain;
SELECT sum(second % 1000) FROM plain WHERE id % 3000 = 1;
