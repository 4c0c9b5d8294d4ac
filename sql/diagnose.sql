-- Advice on partition keys.  test/t/diagnose.pl provokes the causes that need workers.
CREATE FUNCTION diagnosis(partition_by text) RETURNS SETOF mergetree.finding LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('CREATE TABLE d (supplier_id int, nm_id int, at date) USING mergetree '
		'WITH (order_by = ''supplier_id, nm_id'', partition_by = %L, index_granularity = 128)',
		partition_by);
	INSERT INTO d SELECT i % 1000, i, date '2026-01-01' + i / 400 FROM generate_series(0, 39999) i;
	PERFORM mergetree.optimize('d');
	RETURN QUERY SELECT * FROM mergetree.diagnose('d');
	DROP TABLE d;
END $$;
\pset format unaligned
\x on
SELECT * FROM diagnosis('supplier_id % 10');
SELECT * FROM diagnosis('supplier_id / 100');
SELECT * FROM diagnosis('nm_id % 16');
SELECT * FROM diagnosis('extract(month FROM at)');
SELECT * FROM diagnosis('greatest(supplier_id / 30, 30)');
SELECT * FROM diagnosis('at');
\x off
CREATE TABLE plain (k int) USING heap;
\set VERBOSITY terse
SELECT * FROM mergetree.diagnose('plain');
DROP TABLE plain;
DROP FUNCTION diagnosis;
