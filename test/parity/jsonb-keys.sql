-- Keys are found in objects of any width, where some entries hold offsets and others lengths.
\pset format unaligned
\pset null '(null)'
CREATE TABLE t (id int, k text, j jsonb) :using :with (order_by = 'id')
;
INSERT INTO t
SELECT id, repeat('k', id / 9 % 4) || id % 23,
       (SELECT jsonb_object_agg(repeat('k', n % 4) || n / 4,
                                (ARRAY['null', 'true', 'false', '"é"', '""', '12', '-1.50', '1e40', '[1]', '{"a": 2}'])[1 + (n + id) % 10]::jsonb)
        FROM generate_series(1, id % 90) n)
FROM generate_series(1, 900) id;
SELECT j ->> k, j -> k, j ? k, j -> k ->> 'a', count(*), sum(id) FROM t GROUP BY 1, 2, 3, 4 ORDER BY 6, 5;
SELECT j @> '{"k0": 12.0}', j @> '{"kkk20": "é", "21": ""}', j @> '{"1": null}', count(*), sum(id) FROM t GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;
SELECT sum(id * length(right(j ->> 'k0', id % 5 - 2))), sum(id * length(left(j::text, id % 40 - 20))) FROM t;
