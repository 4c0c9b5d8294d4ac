-- Random changes of rows, options and columns, with a heap twin as the oracle.
CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
	AS 'SELECT choices[1 + floor(random() * cardinality(choices))]';

CREATE PROCEDURE play(engine text, steps int) LANGUAGE plpgsql AS $f$
DECLARE
	next_id int := 1;
	ours text;
	theirs text;
	answers text[];
	query text;
	size int;
	history text := '';
BEGIN
	CREATE TABLE twin (id int, p int, n int, trap int, s text, extra int) USING heap;
	EXECUTE format('CREATE TABLE t (LIKE twin) USING mergetree WITH (engine = %L, order_by = id,
		partition_by = p, index_granularity = 32)', engine);
	IF engine = 'plain' THEN
		CREATE INDEX ON t (id);
	END IF;
	COMMIT;
	FOR step IN 1..steps LOOP
		theirs := NULL;
		CASE pick('insert', 'insert', 'insert', 'change', 'change', 'mutate', 'mutate', 'drop', 'options', 'columns', 'optimize')
		WHEN 'insert' THEN
			size := pick('1', '20', '600');
			ours := format($$INSERT INTO %%s (id, p, n, trap, s) SELECT g, g %%%% 3, g %%%% 17, g %%%% 11, 's' || g %%%% 5
				FROM generate_series(%s, %s) g$$, next_id, next_id + size - 1);
			next_id := next_id + size;
		WHEN 'change' THEN
			ours := pick('DELETE FROM %s WHERE id %% 7 = ' || step % 7, 'UPDATE %s SET n = n + 1 WHERE id %% 9 = 0');
		WHEN 'mutate' THEN
			-- The expression would fail on the rows that are deleted first.
			DELETE FROM t WHERE trap = 0;
			DELETE FROM twin WHERE trap = 0;
			answers := ARRAY[pick('n = 100 / trap', $$s = nullif('s' || n % 3, 's0')$$, 'extra = n, n = coalesce(extra, 1)'),
				pick('true', 'id % 2 = 0', 'n > 8', 's IS NULL')];
			ours := format('SELECT mergetree.mutate(%L, %L, %L)', 't', answers[1], answers[2]);
			theirs := format('UPDATE twin SET %s WHERE %s', answers[1], answers[2]);
		WHEN 'drop' THEN
			CONTINUE WHEN NOT EXISTS (SELECT FROM twin WHERE p = step % 3);
			ours := format('SELECT mergetree.drop_partition(%L, %L)', 't', step % 3);
			theirs := format('DELETE FROM twin WHERE p = %s', step % 3);
		WHEN 'options' THEN
			ours := 'ALTER TABLE t SET (' || pick($$order_by = 'id DESC'$$, $$order_by = 'p, id'$$, 'order_by = id',
				$$order_by = 'id % 10, id'$$, 'bloom_filter = s', 'index_granularity = 500', 'compression = zstd') || ')';
			theirs := '';
		WHEN 'columns' THEN
			ours := pick('ALTER TABLE %s DROP extra, ADD extra int DEFAULT ' || step,
				'ALTER TABLE %s ALTER n TYPE ' || pick('int', 'bigint'), 'ALTER TABLE %s ALTER s TYPE ' || pick('text', 'varchar'));
		ELSE
			ours := format('SELECT mergetree.optimize(%L, final => %s)', 't', pick('true', 'false'));
			theirs := '';
		END CASE;
		history := history || E'\n' || ours;
		EXECUTE CASE WHEN theirs IS NULL THEN format(ours, 't') ELSE ours END;
		EXECUTE coalesce(theirs, format(CASE WHEN theirs IS NULL THEN ours END, 'twin'));
		IF random() < 0.1 THEN
			ROLLBACK;
		ELSIF random() < 0.7 THEN
			COMMIT;
		END IF;

		FOREACH query IN ARRAY ARRAY[
			$$SELECT md5(string_agg(x::text, '')) FROM (SELECT * FROM %s ORDER BY id) x$$,
			$$SELECT (count(*), count(s), sum(n), max(extra))::text FROM %s$$,
			$$SELECT count(*) FROM %s WHERE n > 12 OR s = 's1'$$,
			$$SELECT sum((SELECT n FROM %s WHERE id = g)) FROM generate_series(1, 40) g$$]
		LOOP
			EXECUTE format(query, 't') INTO ours;
			EXECUTE format(query, 'twin') INTO theirs;
			ASSERT ours IS NOT DISTINCT FROM theirs, format('%s differs after %s', query, history);
		END LOOP;
	END LOOP;
	ASSERT NOT EXISTS (SELECT FROM mergetree.check_table('t'::text::regclass));
	DROP TABLE t, twin;
END
$f$;

SELECT setseed(0.25);
CALL play('plain', 60);
CALL play('replacing', 60);
DROP ROUTINE play, pick;
