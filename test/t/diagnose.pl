# Each reason that diagnose() gives for parts that stay.
use strict;
use warnings;

use FaultyServer;
use MergeGate qw(install_gate slow_merges fail_merges release_merges);
use MergetreeTest qw(new_node wait_until);
use Test::More;

my $node = new_node(
	'main',
	allows_streaming => 1,
	conf => ['max_prepared_transactions = 1']);
sub sql { return $node->safe_psql('postgres', shift) }
my $server = FaultyServer->new($node);
sql('CREATE EXTENSION mergetree');
install_gate($node, 'postgres');

sub set_setting
{
	my ($name, $value) = @_;
	return sql("ALTER SYSTEM SET mergetree.$name TO $value; SELECT pg_reload_conf()");
}

sub create_table
{
	my ($table, $options) = @_;
	$options = defined $options ? ", $options" : q{};
	return sql(
		"CREATE TABLE $table (k int, n int) USING mergetree WITH (order_by = 'k' $options)"
	);
}

sub part_sql
{
	my ($table, $n) = @_;
	return "INSERT INTO $table SELECT i, $n FROM generate_series(1, 10000) i;";
}

sub insert_part
{
	my ($table, $n) = @_;
	return sql(part_sql($table, $n));
}

# Given SQL, asks in a transaction that has run it, where no worker can interfere.
sub is_found
{
	my ($table, $finding, $pattern, $uncommitted) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$uncommitted //= q{};
	return wait_until(
		$node, qq{\\set QUIET on
		BEGIN; $uncommitted SELECT count(*) = 1 FROM mergetree.diagnose('$table')
		WHERE finding = '$finding' AND detail || ' ' || advice ~ \$\$$pattern\$\$},
		"$finding: $pattern");
}

create_table('hourly');
$server->run_in_the_past(part_sql('hourly', 0));
insert_part('hourly', 0);
is_found('hourly', 'nothing to merge', 'write much to gain little.*optimize');

create_table('own', 'parts_to_delay_insert = 8');
is_found('own', 'merging', 'about to be folded', 'INSERT INTO own VALUES (0, 0);');
is_found('own', 'merging', 'once inserts have paused', part_sql('own', 0) x 2);
is_found('own', 'crowded partition', 'Wait for merges', part_sql('own', 0) x 5);
is_found('hourly', 'merging', 'about to start', part_sql('hourly', 0) x 8);

create_table('t', 'parts_to_delay_insert = 4, parts_to_throw_insert = 50');
sql(q{SELECT mergetree.stop_merges('t')});
insert_part('t', 0) for 1 .. 3;
is_found(
	't',
	'crowded partition',
	'"all" has 3 active parts.*from 4 .*from 50 .*Let merges run again');
is_found('t', 'cannot merge', 'stopped.*start_merges');

set_setting('max_merge_workers', 0);
wait_until(
	$node,
	q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'mergetree worker'},
	'workers exit when the pool shrinks');
sql(q{SELECT mergetree.start_merges('t')});
is_found('t', 'cannot merge', 'no free worker.*max_merge_workers \(0\)');

set_setting('min_free_disk', q{'2000TB'});
set_setting('max_merge_workers', 1);
is_found('t', 'cannot merge', 'free disk');

my $session = $node->background_psql('postgres');
my $pid = $session->query_safe('SELECT pg_backend_pid()');
$session->query_safe(q{BEGIN; SELECT mergetree.optimize('t')});
is_found('t', 'cannot merge', "holds a lock.*process $pid");
set_setting('min_free_disk', 'DEFAULT');
$session->query_safe(q{PREPARE TRANSACTION 'optimizing'});
is_found('t', 'cannot merge', 'holds a lock.*a prepared transaction');
$session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
sql(q{ROLLBACK PREPARED 'optimizing'});
is_found('t', 'nothing to merge', 'one part');
is_found('t', 'old snapshot', "Process $pid .* 3 retired parts");

$session->query_safe(q{SELECT pg_current_xact_id(); PREPARE TRANSACTION 'forgotten'});
insert_part('t', 0);
sql(q{SELECT mergetree.optimize('t')});
is_found('t', 'old snapshot', 'Prepared transaction "forgotten"');
sql(q{SELECT pg_create_physical_replication_slot('spare')});
sql(q{ROLLBACK PREPARED 'forgotten'});
is_found('t', 'parts kept for standbys', '300 seconds');
sql(q{SELECT pg_drop_replication_slot('spare')});

# One partition's merges fail, and the other's go on.
create_table('failing', q{partition_by = 'n', ttl = 'gate(n)'});
fail_merges($node, 1);
insert_part('failing', $_) for 1, 1, 0, 0;
is_found('failing', 'cannot merge', '"1" has 2 .* failing: the gate is shut');
wait_until(
	$node,
	q{SELECT active_parts = 1 FROM mergetree.partitions_of('failing') WHERE partition_id = '0'},
	'a failing merge stops no other');
sql('INSERT INTO own VALUES (0, 0);' x 2);
is_found('own', 'nothing to merge', 'one part');
my $failures =
  q{FROM mergetree.part_log WHERE event = 'failure' AND error = 'the gate is shut'};
wait_until($node, "SELECT count(*) >= 2 $failures", 'it is retried');
is(sql("SELECT max(event_time) - min(event_time) >= '1 s' $failures"),
	't', 'after a pause');
release_merges($node);
is_found('failing', 'nothing to merge', 'one part');
is(sql(q{SELECT merge_failures FROM mergetree.totals_of('failing')}),
	0, 'until it goes through');

create_table('slow',
	q{ttl = 'gate(n)', index_granularity = 4, parts_to_delay_insert = 20});
sql(q{SELECT mergetree.stop_merges('slow')});
insert_part('slow', 1) for 1, 2;
slow_merges($node, 1);
sql(q{SELECT mergetree.start_merges('slow')});
is_found('slow', 'merging', 'process \d+ is merging');
sql('INSERT INTO slow VALUES (0, 0);' x 12);
is_found(
	'slow',
	'merging too slowly',
	'gains [\d.]+ parts a second, and merges remove 0.0');
sql('INSERT INTO t VALUES (0, 0)');
is_found('t', 'cannot merge', 'no free worker.*max_merge_workers \(1\)');
sql('DROP TABLE slow');

set_setting('max_part_size', q{'1MB'});
sql(q{CREATE TABLE big (k int, v bytea) USING mergetree});
sql('INSERT INTO big SELECT i, sha512(i::text::bytea) FROM generate_series(1, 10000) i;'
	  x 2);
is_found('big', 'nothing to merge', 'exceed mergetree.max_part_size');
sql('ALTER TABLE big SET (parts_to_delay_insert = 3)');
is_found('big', 'crowded partition', 'No merge can help');
set_setting('max_part_size', 'DEFAULT');

sql(q{SELECT mergetree.stop_merges('t'); ALTER TABLE t SET (max_parts_in_total = 3)});
sql('INSERT INTO t VALUES (0, 0)');
is_found('t', 'crowded table', 'refused from 3 ');

like(
	$session->query_safe(
		q{CREATE TEMP TABLE private (k int) USING mergetree;
		INSERT INTO private VALUES (1);
		SELECT detail FROM mergetree.diagnose('private')}),
	qr/workers cannot reach a temporary table/,
	'a temporary table');
$session->quit;

set_setting('max_merge_workers', 0);
sql('INSERT INTO failing VALUES (0, 0)');
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'hot_standby_feedback = on');
$standby->start;
like(
	$standby->safe_psql('postgres', q{SELECT * FROM mergetree.diagnose('failing')}),
	qr/merges run on the primary/,
	'a standby');

# A standby's snapshot is held by its sender or, if it has a slot, by that.
$session = $standby->background_psql('postgres');
$session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
wait_until(
	$node,
	'SELECT backend_xmin IS NOT NULL FROM pg_stat_replication',
	'feedback arrives');
sql(q{SELECT mergetree.optimize('hourly')});
is_found('hourly', 'old snapshot', 'Process \d+ .*End the long query on that standby');
sql(q{SELECT pg_create_physical_replication_slot('behind')});
$standby->safe_psql('postgres',
	q{ALTER SYSTEM SET primary_slot_name = 'behind'; SELECT pg_reload_conf()});
is_found('hourly', 'old snapshot', 'Replication slot "behind" .*drop the slot');
$session->quit;

done_testing();
