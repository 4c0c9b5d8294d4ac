-- Features that change rows unseen are refused where that would break something,
-- whichever of the two came first.
\set VERBOSITY terse
SET client_min_messages = error;
CREATE TABLE other (id int PRIMARY KEY) USING heap;

CREATE TABLE r (k int PRIMARY KEY) USING mergetree WITH (engine = 'replacing', order_by = 'k');
CREATE TABLE r (k int REFERENCES other, v int CHECK (v > 0)) USING mergetree WITH (engine = 'replacing', order_by = 'k');
CREATE INDEX ON r (v);
CREATE INDEX CONCURRENTLY ON r (v);
ALTER TABLE r ADD UNIQUE (k);
CREATE INDEX ON r USING brin (v);
SELECT count(*) FROM pg_index WHERE indrelid = 'r'::regclass;
ALTER TABLE r RESET (engine), ADD PRIMARY KEY (k);
ALTER TABLE r SET (engine = 'replacing');
ALTER TABLE r SET (engine = 'replacing'), DROP CONSTRAINT r_pkey;

CREATE PUBLICATION everything FOR ALL TABLES;
CREATE PUBLICATION listed FOR TABLE r;
CREATE SCHEMA published;
CREATE PUBLICATION by_schema FOR TABLES IN SCHEMA published;
ALTER PUBLICATION by_schema ADD TABLES IN SCHEMA public;
ALTER TABLE r SET SCHEMA published;
CREATE TABLE published.r (k int) USING mergetree WITH (engine = 'summing', order_by = 'k');
CREATE UNLOGGED TABLE published.r (k int) USING mergetree WITH (engine = 'summing', order_by = 'k');
ALTER TABLE published.r SET LOGGED;
CREATE TABLE published.parent (k int, v int) PARTITION BY LIST (k);
ALTER TABLE published.parent ATTACH PARTITION r DEFAULT;
CREATE TABLE indexed (k int, v int, PRIMARY KEY (k)) PARTITION BY LIST (k);
CREATE TABLE leaf PARTITION OF indexed DEFAULT USING mergetree WITH (engine = 'replacing', order_by = 'k');

CREATE DOMAIN small AS int CHECK (VALUE < 10);
CREATE TABLE s (k int CHECK (k > 0) REFERENCES other, n int NOT NULL) USING mergetree WITH (engine = 'summing', order_by = 'k');
ALTER TABLE s ADD CHECK (n < 10);
ALTER TABLE s ADD FOREIGN KEY (n) REFERENCES other;
ALTER TABLE s ADD d small;
ALTER TABLE s ADD g text GENERATED ALWAYS AS (n::text) STORED;
ALTER TABLE s SET (partition_by = 'n');
ALTER TABLE s SET (order_by = 'n');
CREATE DOMAIN amount AS int;
ALTER TABLE s ADD a amount;
ALTER DOMAIN amount ADD CHECK (VALUE < 10);
DROP DOMAIN amount CASCADE;
CREATE FUNCTION pg_temp.same(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1;
CREATE TABLE fleeting (k int) USING mergetree WITH (order_by = 'pg_temp.same(k)');
CREATE FUNCTION same(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1;
CREATE TABLE calling (k int) USING mergetree WITH (order_by = 'same(k)');
CREATE FUNCTION same(int, int DEFAULT 0) RETURNS int LANGUAGE sql RETURN $1;
CREATE FUNCTION alike(int, int DEFAULT 0) RETURNS int LANGUAGE sql RETURN $1;
ALTER FUNCTION alike RENAME TO same;
DROP TABLE calling;
DROP FUNCTION public.same(int), alike;
CREATE TABLE by_sum (k int, n int) PARTITION BY LIST (n);
CREATE TABLE leaf PARTITION OF by_sum FOR VALUES IN (1) USING mergetree WITH (engine = 'summing', order_by = 'k');

CREATE TABLE e (id int PRIMARY KEY, ts date) USING mergetree WITH (ttl = 'ts + 30', partition_by = 'id');
CREATE TABLE referring (id int REFERENCES e);
CREATE PUBLICATION listed FOR TABLE e;
CREATE PUBLICATION listed FOR TABLE e WITH (publish = 'insert');
ALTER PUBLICATION listed SET (publish = 'delete');
ALTER TABLE e RESET (ttl);
ALTER PUBLICATION listed SET (publish = 'delete, update');
ALTER TABLE e SET (ttl = 'ts');
INSERT INTO e VALUES (1, '2026-01-01');
SELECT mergetree.drop_partition('e', '1');
SELECT mergetree.mutate('e', 'ts = NULL');
DROP PUBLICATION listed;
CREATE TABLE referring (id int REFERENCES e);
ALTER TABLE e SET (ttl = 'ts');
SELECT mergetree.drop_partition('e', '1');
SELECT count(*) FROM e;

DROP PUBLICATION by_schema;
DROP SCHEMA published CASCADE;
DROP TABLE r, s, other, indexed, by_sum, referring, e;
DROP DOMAIN small;
