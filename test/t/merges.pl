# Background merges keep tables in shape, and change no answer.
use strict;
use warnings;

use MergetreeTest qw(start_node same_rows wait_until);
use Test::More;

my $node = start_node('main', conf => ['max_prepared_transactions = 2']);
sub sql { return $node->safe_psql('postgres', shift) }

sub settles
{
	my ($table, $condition, $name) = @_;
	return wait_until(
		$node, qq{
		SELECT $condition AND retired_bytes = 0 AND NOT EXISTS (
			SELECT FROM mergetree.partitions_of('$table') WHERE merge_state <> 'nothing_to_merge')
		FROM mergetree.tables WHERE table_name = '$table'::regclass}, $name);
}

sql(q{
	CREATE TABLE singles (id int, at timestamptz, note text) USING mergetree WITH (order_by = 'id');
	DO $$ BEGIN FOR i IN 1..5000 LOOP
		INSERT INTO singles VALUES (i, clock_timestamp(), 'note ' || i); COMMIT;
	END LOOP; END $$;

	CREATE TABLE loaded (k int, g int, v text) USING mergetree
		WITH (order_by = 'k', partition_by = 'g');
	SET maintenance_work_mem = '1MB';
	INSERT INTO loaded SELECT hashint4(i), i % 3, i FROM generate_series(1, 150000) i;

	CREATE TABLE expiring (k int, at timestamptz) USING mergetree
		WITH (order_by = 'k', partition_by = 'k / 10000', ttl = 'at');
	CREATE INDEX ON expiring (at);
	INSERT INTO expiring SELECT i, now() + CASE
		WHEN i < 10000 THEN interval '-1 day'
		WHEN i % 2 = 0 THEN interval '1 second'
		WHEN i % 4 = 1 THEN interval '1 day' END
	FROM generate_series(0, 19999) i;

	CREATE TABLE repeated (k int, n int) USING mergetree WITH (order_by = 'k', engine = 'replacing');
	INSERT INTO repeated SELECT i % 100, i FROM generate_series(1, 10000) i;

	CREATE UNLOGGED TABLE changed (k int, n int, at timestamptz) USING mergetree;
	INSERT INTO changed SELECT -i, i, now() + (i - 100.5) * interval '1 day'
	FROM generate_series(1, 10000) i;
	ALTER TABLE changed ADD PRIMARY KEY (k);

	CREATE TABLE lazy (k int, n int, at timestamptz) USING mergetree WITH (order_by = 'k');
	INSERT INTO lazy SELECT * FROM changed;
	SELECT mergetree.mutate('lazy', 'n = n + 1');

	CREATE TABLE versions (k int, version int, at timestamptz) USING mergetree
		WITH (order_by = 'k', partition_by = 'version', engine = 'replacing',
			version_column = 'version', ttl = 'at');
	INSERT INTO versions SELECT i, 1, NULL FROM generate_series(1, 100) i;
	INSERT INTO versions SELECT i, 2, now() FROM generate_series(1, 40) i;
});

settles(
	'singles',
	q{rows = 5000 AND active_parts <= 2 AND pg_total_relation_size('singles') < 2e6},
	'5,000 one-row commits settle in under 2 MB');
settles(
	'loaded',
	'rows = 150000 AND active_parts = 3',
	'a bulk load settles to one part per partition');
cmp_ok(
	sql(q{SELECT count(*) FROM mergetree.part_log
		WHERE table_name = 'loaded'::regclass AND event = 'insert'}),
	'>',
	6,
	'from many');

settles('expiring', 'rows = 5000', 'expired rows go');
is( sql(q{SET enable_seqscan = off;
		SELECT count(*) FILTER (WHERE at < now()), count(*) FROM expiring WHERE at IS NOT NULL}
	),
	'0|2500',
	'also from an index');
is( sql(q{SELECT bytes FROM mergetree.part_log
		WHERE table_name = 'expiring'::regclass AND event = 'expire' AND partition_id = '0'}),
	0,
	'a part that has expired as a whole is not rewritten');
wait_until(
	$node,
	'SELECT count(*) = 60 AND min(k) = 41 FROM versions',
	'expiry brings back no older version');

sql(q{CREATE TABLE stream (k int, batch int) USING mergetree WITH (order_by = 'k');
	CREATE TABLE wrong (rows bigint, total bigint)});
my $reader = $node->background_psql('postgres');
$reader->query_until(
	qr/reading/, q{\echo reading
	DO $$ DECLARE n bigint := 0; total bigint; BEGIN WHILE n < 2000000 LOOP
		SELECT count(*), sum(k) INTO n, total FROM stream;
		INSERT INTO wrong SELECT n, total WHERE n % 1000 <> 0 OR total <> n / 1000 * 500500;
		COMMIT;
		PERFORM pg_sleep(0.05);
	END LOOP; END $$;
});
sql(q{DO $$ BEGIN FOR batch IN 1..2000 LOOP
		INSERT INTO stream SELECT i, batch FROM generate_series(1, 1000) i; COMMIT;
	END LOOP; END $$});
$reader->query_safe('SELECT');
is(sql('SELECT count(*) FROM wrong'),
	0, 'a reader beside 2,000 inserts saw only whole ones');
wait_until(
	$node,
	q{SELECT active_parts < 30 AND rows = 2000000 AND rejected_inserts = 0
	FROM mergetree.tables WHERE table_name = 'stream'::regclass},
	'and they end in under 30 parts');

settles('repeated', 'rows = 100', 'a lone part loses its superseded rows');
wait_until(
	$node,
	'SELECT k = -10000 FROM changed LIMIT 1',
	'a part is sorted by a new key');
wait_until(
	$node,
	'SELECT count(*) = 0 FROM mergetree.mutations',
	'a mutation is written');
same_rows($node, 'SELECT k, n FROM lazy', 'SELECT k, n + 1 FROM changed', 'once');
sql(q{ALTER TABLE lazy SET (ttl = $$at + interval '1200 hours'$$)});
settles('lazy', 'rows = 9950', 'a new ttl applies to old parts');
sql(q{ALTER TABLE lazy SET (ttl = 'at')});
settles('lazy', 'rows = 9900', 'and so does a changed one');

sql(q{DELETE FROM loaded WHERE g = 0 AND k > 0});
settles(
	'loaded',
	'deleted_rows = 0 AND rows < 150000',
	'a part with many dead rows is rewritten');

# Stopping and starting.
sql(q{CREATE TABLE held (k int) USING mergetree
		WITH (parts_to_delay_insert = 1, parts_to_throw_insert = 6001, max_delay_to_insert = '1 min');
	SELECT mergetree.stop_merges('held');
	INSERT INTO held VALUES (1);
	SET statement_timeout = '30 s';
	INSERT INTO held VALUES (2);
	ALTER TABLE held SET (parts_to_delay_insert = 2, parts_to_throw_insert = 3)});
is(sql(q{SELECT delayed_inserts FROM mergetree.totals_of('held')}),
	1, 'the delay is short while the count is far from refusal');
my $inserter = $node->background_psql('postgres');
$inserter->query_until(qr/go/, "\\echo go\nINSERT INTO held VALUES (3);\n");
wait_until(
	$node,
	q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'MergetreeInsertDelay'},
	'a delayed insert has its own wait event');
my (undef, undef, $error) =
  $node->psql('postgres', 'SET statement_timeout = 100; INSERT INTO held VALUES (4)');
like($error, qr/statement timeout/, 'and can be cancelled');
sql(q{SELECT mergetree.start_merges('held')});
is($inserter->query_safe('SELECT sum(k) FROM held'), 6, 'and goes on when merges do');

# A held snapshot, taken while one merge is under way and before all others.
my $answer = 'SELECT count(*), sum(id) FROM singles';
sql(q{CREATE TABLE pair (k int) USING mergetree; SELECT mergetree.stop_merges('pair');}
	  . 'INSERT INTO pair SELECT generate_series(1, 1000);' x 2);
$inserter->query_safe(q{BEGIN; SELECT mergetree.optimize('pair')});
sql('SELECT pg_current_xact_id()');
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ');
my $before = $reader->query_safe($answer);
$inserter->query_safe('COMMIT');
sql(q{DELETE FROM singles WHERE id % 2 = 0;
	DO $$ BEGIN FOR i IN 1..20 LOOP
		INSERT INTO singles SELECT j FROM generate_series(1, 5000) j; COMMIT;
	END LOOP; END $$});
wait_until(
	$node,
	q{SELECT active_parts < 10 AND retired_bytes > 0 AND deleted_rows = 0
	FROM mergetree.tables WHERE table_name = 'singles'::regclass},
	'merges go on under an old snapshot');

# Its backend also takes newer snapshots, for which those parts are long gone.
wait_until(
	$node,
	q{SELECT min(retired_at) < now() - interval '2.5 s' FROM mergetree.parts_of('singles')},
	'and retire its parts');
$reader->query_safe(q{EXPLAIN TABLE singles});
is($reader->query_safe($answer), $before, 'it finds them again');
is($reader->query_safe('SELECT count(*) FROM pair'),
	2000, 'as it does those of that merge');
$reader->query_safe(q{SELECT mergetree.optimize('singles', final => true)});
is($reader->query_safe($answer),
	$before, 'which keeps its answer, even if it optimizes');
$reader->query_safe('COMMIT');
settles('singles', 'rows = 102500', 'the space comes back when it ends');

# Work that no commit announces: prepared transactions, and all that a crash forgets.
sql(q{CREATE TABLE late (k int) USING mergetree WITH (order_by = 'k')});
sql("BEGIN; INSERT INTO late VALUES ($_); PREPARE TRANSACTION '$_'") for 1, 2;
$reader->quit;
$inserter->quit;
sql(q{COMMIT PREPARED '1'});
wait_until(
	$node,
	q{SELECT form = 'columns' FROM mergetree.parts_of('late')},
	'the rows of a prepared transaction are folded');
sql(q{COMMIT PREPARED '2'; INSERT INTO late VALUES (3)});
$node->stop('immediate');
$node->start;
settles('late', 'rows = 3 AND active_parts = 1', 'merges resume after a crash');
same_rows($node, 'TABLE late', 'VALUES (1), (2), (3)', 'with every row');

is(sql(q{SELECT count(*) FROM mergetree.part_log WHERE event = 'failure'}),
	0, 'none failed');
unlike(
	PostgreSQL::Test::Utils::slurp_file($node->logfile),
	qr/background merge of table/,
	'nor wrote to the log');

done_testing();
