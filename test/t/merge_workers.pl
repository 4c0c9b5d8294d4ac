# What happens around a merge that is under way.
use strict;
use warnings;

use MergeGate qw(install_gate slow_merges release_merges);
use MergetreeTest qw(start_node same_rows wait_until);
use Test::More;

my $node = start_node('main', conf => ['mergetree.max_merge_workers = 2']);
sub sql { return $node->safe_psql('postgres', shift) }
install_gate($node, 'postgres');

# Starts a merge of a new table that would take a minute.
sub start_slow_merge
{
	my ($table, $padding, $database) = @_;
	$database //= 'postgres';
	slow_merges($node, 1, $database);
	my $insert = qq{INSERT INTO $table
		SELECT i, (i % 8 = 0)::int, (SELECT string_agg(sha512((i || '.' || j)::bytea), '')
			FROM generate_series(1, $padding) j)
		FROM generate_series(1, 10000) i;};
	$node->safe_psql(
		$database, qq{
		CREATE TABLE $table (k int, n int, padding bytea) USING mergetree
			WITH (order_by = 'k', ttl = 'gate(n)', index_granularity = 32);
		SELECT mergetree.stop_merges('$table');
		$insert
		SELECT mergetree.optimize('$table');
		$insert
		SELECT mergetree.start_merges('$table')});
	$node->poll_query_until($database,
		"SELECT progress > 0 FROM mergetree.merges WHERE table_name = '$table'::regclass"
	) or BAIL_OUT("no merge of $table began");
	return;
}

start_slow_merge('large', 16);
is( sql(q{SELECT partition_id, source_parts > 1, progress < 1, elapsed > '0', backend_type, backend_xid
		FROM mergetree.merges JOIN pg_stat_activity USING (pid)}),
	'all|t|t|t|mergetree worker|',
	'a merge shows its progress, and has no xid');

sql(q{CREATE TABLE twin AS SELECT k, n FROM large});
for my $table (qw(large twin))
{
	sql("DELETE FROM $table WHERE k % 10 = 1; UPDATE $table SET k = -k WHERE k % 10 = 3"
	);
}
wait_until(
	$node,
	q{SELECT count(*) = 0 FROM mergetree.mutations},
	'deletions are folded while their parts are being merged');

sql(q{CREATE TABLE dead AS SELECT generate_series(1, 100) k; DELETE FROM dead});
wait_until(
	$node,
	q{\set QUIET on
	VACUUM dead; SELECT pg_relation_size('dead') = 0},
	'the merge holds back no vacuum');

sql(q{CREATE ROLE tenant; CREATE DATABASE other OWNER tenant});
$node->safe_psql(
	'other', q{
	CREATE EXTENSION mergetree;
	CREATE TABLE small (k int) USING mergetree;
	INSERT INTO small VALUES (1);
	INSERT INTO small VALUES (2)});
ok( $node->poll_query_until(
		'other', q{SELECT active_parts = 1 FROM mergetree.partitions}),
	'a small merge in another database gets past the large one');

my $uncommitted = $node->background_psql('postgres');
$uncommitted->query_safe(
	'BEGIN; DELETE FROM large WHERE k % 10 = 5; DELETE FROM twin WHERE k % 10 = 5');
is(sql(q{SELECT count(*) FROM mergetree.merges WHERE source_bytes > 16 * 2^20}),
	1, 'which is still running');
release_merges($node);
wait_until($node,
	q{SELECT count(*) = 0 FROM mergetree.merges WHERE source_bytes > 16 * 2^20},
	'and ends');
same_rows($node, 'SELECT k, n FROM large',
	'TABLE twin', 'no deletion is lost in the swap');
$uncommitted->query_safe('COMMIT');
$uncommitted->quit;
same_rows($node, 'SELECT k, n FROM large',
	'TABLE twin', 'nor one that commits after it');
sql('DROP TABLE large');

# None of these may wait for the merge.  The deadlock check would end it too late.
sql(q{ALTER DATABASE postgres SET deadlock_timeout = '1 h';
	ALTER DATABASE postgres SET lock_timeout = '20 s'});
my %commands = (
	altered => 'ALTER TABLE altered ADD c int',
	reindexed => 'CREATE INDEX i ON reindexed (k); DROP INDEX CONCURRENTLY i',
	stopped => q{SELECT mergetree.stop_merges('stopped')},
	optimized => q{SELECT mergetree.optimize('optimized', final => true)});
for my $table (sort keys %commands)
{
	start_slow_merge($table, 0);
	sql($commands{$table});
	wait_until(
		$node,
		'SELECT count(*) = 0 FROM mergetree.merges',
		"$table: the merge gives up") if $table =~ /stopped|optimized/;
	is(sql("SELECT count(*) FROM $table"), 20000, "$table: the rows are intact");
	sql("DROP TABLE $table");
}

# A merge that has begun its file also holds the guard against pg_upgrade.
start_slow_merge('filed', 16);
$node->poll_query_until('postgres',
	'SELECT bytes_written > 1.1e6 FROM mergetree.merges')
  or BAIL_OUT('the merge wrote no file');
is( $node->psql(
		'postgres', 'CALL mergetree.prepare_upgrade(); CALL mergetree.finish_upgrade()'
	),
	0,
	'an upgrade does not wait for a merge');
sql('DROP TABLE filed');

# The lock of an open mutate keeps a finished merge from its swap.
start_slow_merge('held', 0);
my $holder = $node->background_psql('postgres');
$holder->query_safe(q{BEGIN; SELECT mergetree.mutate('held', 'padding = NULL')});
release_merges($node);
wait_until(
	$node,
	'SELECT count(*) = 0 FROM mergetree.merges',
	'a small merge does not wait for an open transaction to end');
$holder->quit;
sql('DROP TABLE held');

install_gate($node, 'other');
start_slow_merge('doomed', 0, 'other');
is($node->psql('postgres', 'CREATE DATABASE copied TEMPLATE other'),
	0, 'CREATE DATABASE ends a merge in its template');
$node->poll_query_until('other', 'SELECT count(*) = 1 FROM mergetree.merges')
  or BAIL_OUT('the merge did not begin again');
is($node->psql('postgres', 'SET ROLE tenant; DROP DATABASE other WITH (FORCE)'),
	0, 'and so does an owner who drops it');
sql('DROP DATABASE copied');

sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE backend_type = 'mergetree launcher'});
sql(q{CREATE TABLE afterwards (k int) USING mergetree; INSERT INTO afterwards VALUES (1)}
);
wait_until(
	$node,
	q{SELECT form = 'columns' FROM mergetree.parts_of('afterwards')},
	'the launcher comes back when it is terminated');
is(sql(q{SELECT count(*) FROM mergetree.part_log WHERE event = 'failure'}),
	0, 'giving way is no failure');
is(sql('SELECT mergetree.remove_orphans()'), 't', 'and leaves no file being written');

done_testing();
