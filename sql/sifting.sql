-- LIKE and = search encoded text before decoding it, and still find what heap finds.
CREATE TABLE sift_heap AS
SELECT i AS id,
       CASE WHEN i % 11 > 0 THEN 'https://' || (ARRAY['www.', 'Shop.', '', 'блог.'])[1 + p % 4] || to_hex(p % 97)
           || '.example/' || translate((p * 7919)::text, '0123456789', 'aeKiomnrs/')
           || CASE WHEN p % 301 = 0 THEN chr(33 + p % 90) || 'Rare' ELSE '' END
           || CASE WHEN p % 173 = 0 THEN repeat('/long', 30) ELSE '' END END AS repeated,
       (md5(i::text) || ' and so on')::varchar AS unique_text
FROM (SELECT i, hashint4(i) & 4095 AS p FROM generate_series(1, 6000) i) s;
CREATE TABLE sift_stored USING mergetree WITH (order_by = 'id', index_granularity = 1000) AS TABLE sift_heap;
SELECT column_name, encodings FROM mergetree.columns WHERE table_name = 'sift_stored'::regclass;

CREATE FUNCTION sift_counts(source text, needle text) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    counts bigint[];
BEGIN
    EXECUTE format('SELECT ARRAY[count(*) FILTER (WHERE repeated LIKE %2$L),
                                 count(*) FILTER (WHERE repeated NOT LIKE %2$L),
                                 sum(id) FILTER (WHERE unique_text LIKE %2$L),
                                 (SELECT sum(id) FROM %1$I WHERE repeated ILIKE upper(%2$L))]
                    FROM %1$I WHERE id %% 3 > 0', source, '%' || replace(needle, '\', '\\') || '%')
    INTO counts;
    RETURN counts;
END $$;

-- Pieces of the values themselves, of many lengths and from every place.
SELECT count(*) AS needles, count(*) FILTER (WHERE expected[1] > 0 OR expected[3] > 0) AS found,
       count(*) FILTER (WHERE expected IS DISTINCT FROM sift_counts('sift_stored', needle)) AS wrong
FROM (SELECT substr(value, 1 + id % length(value), 1 + id % 19) AS needle
      FROM sift_heap, LATERAL (VALUES (repeated), (unique_text)) v (value)
      WHERE id % 3 > 0 AND id % 89 = 0 AND value IS NOT NULL
      UNION ALL
      SELECT substr(repeated, strpos(repeated, 'Rare') - 2, 5) FROM sift_heap
      WHERE id % 3 > 0 AND strpos(repeated, 'Rare') > 0) n,
     sift_counts('sift_heap', needle) expected;

CREATE FUNCTION sift_whole(source text, value text) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    counts bigint[];
BEGIN
    EXECUTE format('SELECT ARRAY[count(*) FILTER (WHERE repeated = $1), count(*) FILTER (WHERE repeated <> $1),
                                 count(*) FILTER (WHERE repeated LIKE %L)] FROM %I',
                   left(value, 12) || '%' || right(value, 4), source)
    INTO counts USING value;
    RETURN counts;
END $$;
SELECT count(*) FILTER (WHERE expected[1] > 0) AS found,
       count(*) FILTER (WHERE expected <> sift_whole('sift_stored', repeated)) AS wrong
FROM (SELECT repeated FROM sift_heap WHERE id % 199 = 0 UNION ALL VALUES ('')) v,
     sift_whole('sift_heap', repeated) expected;

DROP TABLE sift_heap, sift_stored;
DROP FUNCTION sift_counts, sift_whole;
