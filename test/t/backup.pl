# Base backups under load, incremental backups, point-in-time recovery and checksums.
use strict;
use warnings;

use IPC::Run;
use MergetreeTest qw(new_node);
use PartFiles qw(create_twins load_twins digest is_twin no_stray_files);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node(
	'main',
	allows_streaming => 1,
	has_archiving => 1,
	conf => ['mergetree.old_parts_lifetime = 0']);
my $incremental = $node->pg_version >= 17;
$node->append_conf('postgresql.conf', 'summarize_wal = on') if $incremental;
$node->start;
$node->safe_psql('postgres',
		'CREATE EXTENSION mergetree;'
	  . create_twins('t')
	  . load_twins('t', 1)
	  . load_twins('t', 9001, 5));

$node->stop;

# From 18 they are on by default.
run_log([ 'pg_checksums', '--no-sync', '--disable', $node->data_dir ]);
command_ok([ 'pg_checksums', '--no-sync', '--enable', $node->data_dir ],
	'pg_checksums --enable');
$node->start;
is($node->safe_psql('postgres', 'SHOW data_checksums'), 'on', 'pages have checksums');
is_twin($node, 't', 'parts are readable with them');

# Loads, merges and collects until stopped; the table stays small.
my $script = $node->basedir . '/churn.sql';
append_to_file(
	$script,
	join "\n",
	load_twins('t', 10_001),
	load_twins('t', 20_001, 3),
	"SELECT mergetree.optimize('t', final => true);",
	'WITH twin AS (DELETE FROM t_twin WHERE id > 10000) DELETE FROM t WHERE id > 10000;',
	'VACUUM t;');
my $churn = IPC::Run::start(
	[
		qw(pgbench -n -R 8 -T 600 -f),
		$script, $node->connstr('postgres') . ' application_name=pgbench'
	]);
$node->poll_query_until('postgres', "SELECT max(level) > 0 FROM mergetree.parts");
$node->backup('full', backup_options => ['--max-rate=50M']);
my $full = $node->backup_dir . '/full';
$node->backup('changes', backup_options => [ '--incremental', "$full/backup_manifest" ])
  if $incremental;
is( $node->safe_psql(
		'postgres',
		"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"),
	1,
	'the load ran throughout');
$churn->kill_kill;
command_ok([ 'pg_verifybackup', $full ], 'pg_verifybackup');

sub restore
{
	my ($name, $backup, $setting, @options) = @_;
	my $restored = PostgreSQL::Test::Cluster->new($name);
	$restored->init_from_backup($node, $backup, @options);
	$restored->append_conf('postgresql.conf', "archive_mode = off\n$setting");
	$restored->start;
	$restored->poll_query_until('postgres', 'SELECT NOT pg_is_in_recovery()');
	is_twin($restored, 't', "$name: rows");
	no_stray_files($restored, "$name: files");
	return $restored;
}

restore('base_backup', 'full', q{})->stop;
if ($incremental)
{
	command_ok(
		[
			'pg_combinebackup', '--no-sync',
			$full, $node->backup_dir . '/changes',
			'--output', $node->backup_dir . '/combined'
		],
		'pg_combinebackup');
	restore('incremental', 'combined', q{})->stop;
}

$node->poll_query_until('postgres',
	"SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
$node->safe_psql('postgres',
	load_twins('t', 30_001) . "SELECT pg_create_restore_point('before')");
my $expected = digest($node, 't_twin');
$node->safe_psql('postgres',
	'TRUNCATE t;' . load_twins('t', 40_001) . 'SELECT pg_switch_wal()');
$node->stop;
command_ok([ 'pg_checksums', '--check', $node->data_dir ], 'pg_checksums --check');

my $past = restore(
	'point_in_time', 'full',
	"recovery_target_name = 'before'\nrecovery_target_action = promote",
	has_restoring => 1,
	standby => 0);
is(digest($past, 't'), $expected, 'recovery stops before the TRUNCATE');

done_testing();
