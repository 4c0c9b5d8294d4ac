# A hot standby answers rightly while the primary merges and collects; it can be
# promoted, and the old primary rewound.
use strict;
use warnings;

use MergetreeTest qw(start_node wait_until);
use PartFiles qw(create_twins load_twins digest digest_sql is_twin part_files
  no_stray_files set_merges);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node(
	'primary',
	allows_streaming => 1,
	extra => ['--data-checksums'],
	conf => [
		'mergetree.old_parts_lifetime = 0',
		'max_standby_streaming_delay = 0',
		'wal_keep_size = 256MB',
		'autovacuum = off',
		'allow_in_place_tablespaces = on',
		'hot_standby_feedback = on'
	]);
$primary->safe_psql('postgres',
	create_twins('t') . set_merges('t', 0) . load_twins('t', 1));
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

my $next_id = 0;

# Adds a file, an extent and a few rows, and deletes some.
sub write_some
{
	my ($node) = @_;
	$next_id += 100_000;
	return $node->safe_psql('postgres',
			load_twins('t', $next_id)
		  . load_twins('t', $next_id + 10_000, 2000)
		  . load_twins('t', $next_id + 20_000, 5)
		  . 'WITH twin AS (DELETE FROM t_twin WHERE id % 99 = 0) DELETE FROM t WHERE id % 99 = 0'
	);
}

sub merge_and_collect
{
	$primary->safe_psql('postgres',
		"SELECT mergetree.optimize('t', final => true); VACUUM (TRUNCATE off) t");
	return $primary->wait_for_catchup($standby);
}

sub open_snapshot
{
	write_some($primary);
	$primary->wait_for_catchup($standby);
	my $session = $standby->background_psql('postgres', on_error_stop => 0);
	return $session,
	  $session->query_safe(
		'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT ' . digest_sql('t_twin'));
}

my ($session, $expected) = open_snapshot();
is_twin($standby, 't', 'the standby has the rows');
wait_until(
	$primary,
	'SELECT backend_xmin IS NOT NULL FROM pg_stat_replication',
	'feedback arrives');
write_some($primary);
merge_and_collect();
is($session->query_safe('SELECT ' . digest_sql('t')),
	$expected, 'with feedback, an old snapshot outlives merges and collection');
is_twin($standby, 't', 'and a new one sees the merged part');
$session->quit;

$standby->append_conf('postgresql.conf', 'hot_standby_feedback = off');
$standby->restart;
$primary->append_conf('postgresql.conf', 'mergetree.old_parts_lifetime = 1h');
$primary->reload;
($session, $expected) = open_snapshot();
merge_and_collect();
is($session->query_safe('SELECT ' . digest_sql('t')),
	$expected, 'without feedback, old_parts_lifetime keeps its parts');
$primary->append_conf('postgresql.conf', 'mergetree.old_parts_lifetime = 0');
$primary->reload;
my $offset = -s $standby->logfile;
merge_and_collect();
ok( $standby->wait_for_log(qr/conflict[ ]with[ ]recovery/x, $offset),
	'without either, the old snapshot is cancelled before its parts go');
$session->{run}->kill_kill;
is_twin($standby, 't', 'a new one is right');
no_stray_files($standby, 'collection reaches the standby');

$primary->safe_psql('postgres',
	'CREATE TABLE reordered USING mergetree AS SELECT generate_series(1, 3) n');
$primary->wait_for_catchup($standby);
$session = $standby->background_psql('postgres', on_error_stop => 0);
$session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$primary->safe_psql('postgres',
	"DELETE FROM reordered WHERE n = 1; ALTER TABLE reordered SET (order_by = 'n')");
$primary->wait_for_catchup($standby);
$session->{stdin} .= "TABLE reordered;\n";
$session->quit;
like(
	$session->{stderr},
	qr/concurrent[ ]rewrite|conflict[ ]with[ ]recovery/x,
	'a rewrite does not mislead a snapshot of which the primary knows nothing');
$primary->safe_psql('postgres', 'DROP TABLE reordered');

$primary->safe_psql('postgres', 'CREATE INDEX t_id ON t (id)');
$primary->wait_for_catchup($standby);
$session = $standby->background_psql('postgres', on_error_stop => 0);
$session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t');
$offset = -s $standby->logfile;
$primary->safe_psql('postgres', 'DELETE FROM t WHERE id = 7');

# A worker's snapshot may keep the row for a moment.
my $cancelled;
for (1 .. 20)
{
	$primary->safe_psql('postgres', 'VACUUM (TRUNCATE off) t; SELECT pg_switch_wal()');
	$primary->wait_for_catchup($standby);
	$cancelled = $standby->log_contains(qr/conflict[ ]with[ ]recovery/x, $offset);
	last if $cancelled;
}
ok($cancelled, 'and before VACUUM takes its rows out of an index');
$session->{run}->kill_kill;
$primary->safe_psql('postgres', 'DELETE FROM t_twin WHERE id = 7; DROP INDEX t_id');

$primary->safe_psql('postgres',
	"CREATE TABLESPACE other LOCATION ''; ALTER TABLE t SET TABLESPACE other");
$primary->safe_psql('template1', 'CREATE DATABASE copied TEMPLATE postgres');
$primary->wait_for_catchup($standby);
is_twin($standby, 't', "it replays a move to a tablespace, and a copy: $_", $_)
  for qw(postgres copied);
$primary->safe_psql('postgres',
	'DROP DATABASE copied; ALTER TABLE t SET TABLESPACE pg_default; DROP TABLESPACE other'
);

$primary->safe_psql('postgres', 'BEGIN;' . load_twins('t', 50_001) . 'ROLLBACK');
$primary->safe_psql('postgres', set_merges('t', 1) . 'SELECT pg_current_xact_id()');
$primary->wait_for_catchup($standby);
no_stray_files($standby, 'so does an abort');

$standby->promote;
is(digest($standby, 't'), digest($standby, 't_twin'), 'promotion keeps the rows');
$standby->safe_psql('postgres', 'VACUUM FULL t; CHECKPOINT');
is_twin($standby, 't', 'pages that only redo has written can be copied');
write_some($primary);
$primary->stop;
$next_id += 100_000;
$standby->safe_psql('postgres', join q{},
	map { load_twins('t', $next_id + 50_000 + $_ * 1000, 1000) } 1 .. 20);
write_some($standby);
wait_until(
	$standby,
	"SELECT count(*) < 10 FROM mergetree.parts WHERE table_name = 't'::regclass AND active",
	'promotion starts merges');
is_twin($standby, 't', 'the promoted standby is right');

my $settings = slurp_file($primary->data_dir . '/postgresql.conf');
command_ok(
	[
		'pg_rewind', '--no-sync',
		'--target-pgdata', $primary->data_dir,
		'--source-server', $standby->connstr('postgres')
	],
	'pg_rewind');
$primary->append_conf('postgresql.conf', $settings);

# The new primary is still merging, which must not cancel the query below.
$primary->append_conf('postgresql.conf', 'max_standby_streaming_delay = 60s');
$primary->enable_streaming($standby);
$primary->start;
$standby->wait_for_catchup($primary);
is( digest($primary, 't'),
	digest($standby, 't_twin'),
	'the rewound server follows the new one');
no_stray_files($primary, 'and has none of its own files left');

done_testing();
