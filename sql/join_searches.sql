-- Joins on OR, and parallel joins that give build rows, have the answers of
-- PostgreSQL's executor on heap.  Their plans show how they ran.
CREATE TABLE heap_events AS
SELECT i AS id, nullif(i * 7 % 9000, 14) AS sender, nullif(i % 11000, 3)::bigint AS receiver,
       'tag ' || i % 500 AS tag, i % 50 AS size, repeat('x', 80) || i % 7 AS note
FROM generate_series(1, 40000) i;
CREATE TABLE all_events USING mergetree WITH (order_by = 'id', index_granularity = 1024) AS TABLE heap_events;

-- A filter that is said to be costly makes workers worth while.
CREATE FUNCTION is_kept(int) RETURNS bool LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS 'int4_bool';
CREATE VIEW events AS SELECT * FROM all_events WHERE is_kept(id) IS NOT NULL;
CREATE TABLE people WITH (parallel_workers = 0) AS
SELECT nullif(i % 11500, 5) AS person, 'tag ' || i * 40 AS badge, i % 60 AS age, repeat('x', 80) || i AS story
FROM generate_series(1, 12000) i;
CREATE INDEX ON heap_events (sender);
CREATE INDEX ON heap_events (receiver);
CREATE INDEX ON heap_events (tag);
CREATE INDEX ON people (person);
ANALYZE heap_events, all_events, people;

CREATE TABLE queries (n serial, shows text, query text, answer text);
INSERT INTO queries (shows, query) VALUES
('Hash Cond: .* OR ', 'SELECT id, story FROM events JOIN people ON person = sender OR person = receiver'),
('Hash Cond: .* OR ', 'SELECT id, story FROM events LEFT JOIN people ON person IN (sender, receiver) AND age > size'),
('Hash Cond: .* OR ', 'SELECT id FROM events WHERE NOT EXISTS
                       (SELECT FROM people WHERE person = sender AND age < 9 OR person = receiver AND age > size)'),
('Hash Cond: .* OR .*Pools|Pools.*Hash Cond: .* OR ',
 'SELECT id, story FROM people LEFT JOIN events ON person = sender AND size = 7 OR badge = tag OR person = receiver AND size < 9'),
('Hash Cond: [^)]*(sender|person)[^)]*\) OR ',
 'SELECT id, story FROM events JOIN people ON age = size AND (person = sender OR person = receiver)'),
('Right.*Pools', 'SELECT note, story FROM people LEFT JOIN events ON person = sender'),
('Full.*Pools', 'SELECT note, story FROM people FULL JOIN events ON person = receiver AND age > size'),
('Right Semi.*Pools', 'SELECT story FROM people WHERE EXISTS (SELECT FROM events WHERE receiver = person AND note > story)'),
('Right Anti.*Pools', 'SELECT story FROM people WHERE NOT EXISTS (SELECT FROM events WHERE sender = person AND note < story)'),
('Right.*Pools', 'SELECT id, story FROM people LEFT JOIN events ON person = sender WHERE age > 99');

CREATE FUNCTION digest(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('SELECT count(*) || '' '' || coalesce(sum(hashtext(q::text)), 0) FROM (%s) q', query) INTO result;
	RETURN result;
END $$;

CREATE FUNCTION plan_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	line text;
	plan text := '';
BEGIN
	FOR line IN EXECUTE format('EXPLAIN SELECT sum(hashtext(q::text)) FROM (%s) q', query) LOOP
		plan := plan || line;
	END LOOP;
	RETURN plan;
END $$;

UPDATE queries SET answer = digest(replace(query, 'events', 'heap_events'));
SELECT n, split_part(answer, ' ', 1) AS rows FROM queries ORDER BY n;
CREATE VIEW wrong AS SELECT n FROM queries WHERE digest(query) <> answer;
TABLE wrong;

SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SET enable_parallel_hash = off;
SET enable_mergejoin = off;
SET enable_nestloop = off;
SELECT n, plan_of(query) FROM queries WHERE plan_of(query) !~ shows;
TABLE wrong;

-- The build side takes several rounds.
SET work_mem = '64kB';
SET parallel_leader_participation = off;
SELECT n FROM queries WHERE plan_of(query) ~ 'Pools' ORDER BY n;
TABLE wrong;

RESET ALL;
DROP VIEW wrong, events;
DROP TABLE heap_events, all_events, people, queries;
DROP FUNCTION is_kept, digest, plan_of;
