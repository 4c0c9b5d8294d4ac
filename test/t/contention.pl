# Clients that really run at once, on few rows, beside merges and VACUUM.  Each changes
# the mergetree table first, so that its locks order them, and then the heap twin.
# DURATION in the environment makes the run longer.
use strict;
use warnings;

use MergetreeTest qw(start_node same_rows);
use Test::More;

my $seconds = $ENV{DURATION} // 4;
my $node = start_node('contention', conf => ['deadlock_timeout = 20ms']);

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE ours (id int PRIMARY KEY, v int) USING mergetree WITH (index_granularity = 64);
CREATE TABLE twin (id int PRIMARY KEY, v int);
CREATE TABLE child (id int REFERENCES ours ON DELETE CASCADE) USING mergetree;
INSERT INTO ours SELECT g, 0 FROM generate_series(1, 1500) g;
INSERT INTO twin TABLE ours;

CREATE FUNCTION require(ok boolean, what text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	ASSERT ok, what;
END $$;

-- The twin's own sum shows whether an increment of ours was lost or made twice.
CREATE PROCEDURE increment(low int, high int) LANGUAGE plpgsql AS $$
DECLARE
	ids int[];
	total bigint;
BEGIN
	WITH changed AS (UPDATE ours SET v = v + 1 WHERE id BETWEEN low AND high RETURNING *)
	SELECT array_agg(id), sum(v) INTO ids, total FROM changed;
	WITH changed AS (UPDATE twin SET v = v + 1 WHERE id = ANY (ids) RETURNING v)
	SELECT total - sum(v) INTO total FROM changed;
	ASSERT ids IS NULL OR total = 0, 'increments agree';
END $$;

CREATE PROCEDURE remove(low int, high int) LANGUAGE plpgsql AS $$
DECLARE
	ids int[];
BEGIN
	WITH gone AS (DELETE FROM ours WHERE id BETWEEN low AND high RETURNING id)
	SELECT array_agg(id) INTO ids FROM gone;
	DELETE FROM twin WHERE id = ANY (ids);
END $$;

CREATE PROCEDURE refill(low int, high int) LANGUAGE plpgsql AS $$
BEGIN
	WITH added AS (
		INSERT INTO ours SELECT g, 0 FROM generate_series(low, high) g
		WHERE g NOT IN (SELECT id FROM ours) RETURNING *)
	INSERT INTO twin TABLE added;
EXCEPTION WHEN unique_violation THEN
	ASSERT SQLERRM LIKE '%ours_pkey%', 'the duplicate is noticed in ours';
END $$;
SQL

my $hot = "\\set id random(1, 8)\n";
my $range = "\\set id random(1, 800)\n";
my %scripts = (
	'hot@30' => "$hot CALL increment(:id, :id);",
	'range@2' => "$range CALL increment(:id, :id + 700);",
	'rollback@5' => "$hot BEGIN;\n CALL increment(:id, :id);\n ROLLBACK;",
	'upsert@20' => "$hot BEGIN;\n"
	  . "INSERT INTO ours VALUES (:id, 0) ON CONFLICT (id) DO UPDATE SET v = ours.v + 1;\n"
	  . "INSERT INTO twin VALUES (:id, 0) ON CONFLICT (id) DO UPDATE SET v = twin.v + 1;\n"
	  . 'COMMIT;',
	'delete@8' => "$hot CALL remove(:id, :id);",
	'clear@1' => "$range CALL remove(:id, :id + 600);",
	'child@10' =>
	  "$hot INSERT INTO child SELECT id FROM ours WHERE id = :id FOR KEY SHARE;",
	'refill@2' => 'CALL refill(1, 1500);',
	'compare@5' => "BEGIN ISOLATION LEVEL REPEATABLE READ;\n"
	  . "SELECT require(NOT EXISTS (SELECT FROM ours FULL JOIN twin USING (id, v) "
	  . "WHERE ours.id IS NULL OR twin.id IS NULL), 'scans agree');\n"
	  . "SET LOCAL enable_seqscan = off;\n"
	  . "SELECT require((SELECT (count(*), sum(v)) FROM ours WHERE id < 9)::text = "
	  . "(SELECT (count(*), sum(v)) FROM twin WHERE id < 9)::text, 'lookups agree');\n"
	  . "SELECT require(NOT EXISTS (SELECT id FROM child EXCEPT SELECT id FROM ours), "
	  . "'no orphans');\n COMMIT;",
	'optimize@2' => q{SELECT mergetree.optimize('ours', final => random() < 0.5);},
	'vacuum@1' => 'VACUUM (FREEZE, SKIP_LOCKED) ours;');

$node->pgbench(
	"--no-vacuum --client=6 --time=$seconds --random-seed=1 --max-tries=20",
	0,
	[qr/actually processed: [1-9]\d\d/],
	[qr/\A(?![\s\S]*error)/],
	'clients find the tables equal throughout',
	{ map { ("contention_$_" => $scripts{$_}) } keys %scripts });
same_rows($node, 'TABLE ours', 'TABLE twin', 'and so they end');

done_testing();
