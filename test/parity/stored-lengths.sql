-- Lengths that are stored in front of long strings equal those of the strings.
\pset format unaligned
\pset null '(null)'
CREATE TABLE t (id int, ascii text, mixed varchar, repeated text, raw bytea, padded char(90)) :using :with (order_by = 'id', index_granularity = 500)
;
INSERT INTO t
SELECT i, s, CASE WHEN i / 1000 <> 2 THEN translate(s, 'abc', 'é語😀') ELSE s END,
       repeat(md5((i % 97)::text) || 'ß', i % 97 % 9), convert_to(s, 'UTF8') || '\x80bf00', left(s, 70)
FROM (SELECT i, CASE WHEN i % 13 > 0 AND i / 500 <> 6
                     THEN left(md5(i::text) || md5((-i)::text) || encode(sha512(int4send(i)), 'hex'), i % 7 * (i % 29)) END AS s
      FROM generate_series(0, 4999) i) s;
CREATE TABLE kinds (id int, kind int) USING heap;
INSERT INTO kinds SELECT i, i % 3 FROM generate_series(0, 4999, 40) i;
ANALYZE t, kinds;

CREATE VIEW queries AS SELECT p FROM string_to_table($list$
SELECT id / 500, sum(length(ascii)), sum(char_length(mixed)), sum(octet_length(mixed)), sum(length(repeated)), sum(length(raw)), sum(length(padded)) FROM t GROUP BY 1 ORDER BY 1
SELECT sum(id * length(mixed)), min(length(mixed)), max(octet_length(mixed)), count(length(ascii)) FROM t WHERE id % 3 = 0
SELECT id, length(mixed), octet_length(mixed), length(raw) FROM t WHERE id % 499 = 5 ORDER BY id
SELECT count(*) FILTER (WHERE mixed = ''), count(*) FILTER (WHERE ascii <> ''), count(*) FILTER (WHERE (repeated = '') IS NULL), count(*) FILTER (WHERE raw IS NULL) FROM t
SELECT count(*), sum(id) FROM t WHERE NOT (mixed = '') AND ascii IS NOT NULL
SELECT id, mixed FROM t WHERE length(mixed) = 168 AND id < 1500 ORDER BY id
SELECT sum(length(mixed)), md5(max(mixed)) FROM t WHERE mixed <> ''
SELECT kind, sum(length(mixed)), count(*) FILTER (WHERE ascii = '') FROM t LEFT JOIN kinds USING (id) GROUP BY 1 ORDER BY 1
SELECT kind, sum(length(mixed)), count(*) FILTER (WHERE ascii IS NULL) FROM t RIGHT JOIN kinds ON t.id = kinds.id * 2 GROUP BY 1 ORDER BY 1
$list$, E'\n') p WHERE p <> '';
TABLE queries \gexec

DELETE FROM t WHERE id % 5 = 0;
UPDATE t SET mixed = mixed || 'ü', ascii = '' WHERE id % 11 = 0;
ALTER TABLE t ADD COLUMN later text DEFAULT 'déjà';
TABLE queries \gexec
SELECT sum(length(later)), sum(octet_length(later)) FROM t;
