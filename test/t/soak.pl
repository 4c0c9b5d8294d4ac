# Writers, readers, merges and a standby, under random kills. Each writer changes a
# heap twin in the same statement, and each reader compares the two.
# SOAK_KILLS and SOAK_SEED set the length and the choices; `make soak` kills 200 times.
use strict;
use warnings;

use FaultyServer;
use IPC::Run;
use MergetreeTest qw(new_node);
use PartFiles qw(create_twins digest digest_sql is_twin no_stray_files);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes 'sleep';

my $kills = $ENV{SOAK_KILLS} // 3;
my $seed = $ENV{SOAK_SEED} // 1;
srand $seed;

my $primary = new_node(
	'primary',
	allows_streaming => 1,
	extra => ['--data-checksums'],
	conf => [
		'mergetree.old_parts_lifetime = 0',
		'hot_standby_feedback = on',
		'max_standby_streaming_delay = 1s',
		'wal_retrieve_retry_interval = 100ms',
		'max_wal_size = 64MB',
		'wal_keep_size = 512MB',
		'autovacuum_naptime = 2',
		'deadlock_timeout = 100ms'
	]);
my $server = FaultyServer->new($primary);
my @tables = qw(plain indexed);
$primary->safe_psql('postgres',
		'CREATE EXTENSION mergetree; CREATE SEQUENCE ids;'
	  . join(q{}, map { create_twins($_) . "CREATE INDEX ON ${_}_twin (id);" } @tables)
	  . 'CREATE UNIQUE INDEX ON indexed (id)');
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

# Each entry is a weight and a pgbench script for table T.
my $noise = join ' || ', map { "sha512(int8send(id * 4 + $_))" } 0 .. 3;
my $insert = sub {
	my ($count) = @_;
	return "WITH twin AS (INSERT INTO T_twin SELECT id, id % 7, $noise FROM "
	  . "(SELECT nextval('ids') id FROM generate_series(1, $count)) s RETURNING *) INSERT INTO T TABLE twin;";
};
my $pick = "SELECT last_value - (random() ^ 3 * 20000)::int AS id FROM ids \\gset\n";
my $change = sub {
	my ($verb, $where) = @_;
	my $twin = $verb =~ s/\bT\b/T_twin/rx;
	return "${pick}WITH twin AS ($twin WHERE $where RETURNING id) "
	  . "$verb WHERE $where AND id IN (TABLE twin);";
};
my $compare = sprintf 'SELECT 1 / (%s = %s)::int;', digest_sql('T'),
  digest_sql('T_twin');
my $look_up = $pick . sprintf 'SELECT 1 / (%s = %s)::int;',
  map { digest_sql("(SELECT * FROM $_ WHERE id BETWEEN :id AND :id + 3)") }
  qw(T T_twin);
my @writers = (
	[ 60, $insert->(1) ],
	[ 10, $insert->(50) ],
	[ 2, $insert->(1500) ],
	[ 1, $insert->(5000) ],
	[
		1,
		'BEGIN; SAVEPOINT s;'
		  . $insert->(5000)
		  . 'ROLLBACK TO s;'
		  . $insert->(2)
		  . 'COMMIT;'
	],
	[ 30, $change->('UPDATE T SET n = n + 1', 'id = :id') ],
	[ 5, $change->('UPDATE T SET n = n + 1', 'id BETWEEN :id AND :id + 100') ],
	[ 15, $change->('DELETE FROM T', 'id = :id') ],
	[ 2, $change->('DELETE FROM T', 'id < :id - 30000') ],
	[
		10,
		"${pick}BEGIN; INSERT INTO T VALUES (:id) ON CONFLICT DO NOTHING; ROLLBACK;"
	],
	[ 1, "SELECT mergetree.optimize('T');" ],
	[ 1, 'VACUUM T;' ]);
my @readers = ([ 3, $compare ], [ 30, $look_up ]);

sub script_options
{
	my ($name, @scripts) = @_;
	my @options;
	for my $table (@tables)
	{
		for my $script (@scripts)
		{
			my $path = $primary->basedir . "/$name" . @options;
			append_to_file($path, $script->[1] =~ s/\bT(?=\b|_twin)/$table/grx);
			push @options, "--file=$path\@$script->[0]";
		}
	}
	return @options;
}

my @primary_load = ('--client=4', script_options('primary', @writers, @readers));
my @standby_load = ('--client=1', '--rate=50', script_options('standby', @readers));

sub start_load
{
	my ($node, @options) = @_;
	return IPC::Run::start(
		[
			qw(pgbench --no-vacuum --time=3600 --max-tries=100),
			'--random-seed=' . int(1 + rand 1e9),
			@options,
			$node->connstr('postgres') . ' application_name=pgbench'
		],
		'>&',
		$node->basedir . '/pgbench.log');
}

# A merge worker need not be running; then the whole server goes.
my %victims = (
	backend => "application_name = 'pgbench'",
	worker => "backend_type LIKE 'mergetree%' AND datname IS NOT NULL",
	server => 'false');
my %killed;
my $first_xid = $primary->safe_psql('postgres', 'SELECT pg_current_xact_id()');
for my $round (1 .. $kills)
{
	# Left to itself, the standby may fall further behind than the WAL that is kept.
	$primary->wait_for_catchup($standby);
	my @loads =
	  (start_load($primary, @primary_load), start_load($standby, @standby_load));
	sleep 0.3 + rand 1.5;
	my $victim = (sort keys %victims)[ $round % keys %victims ];
	my $pid = $primary->safe_psql('postgres',
		"SELECT pid FROM pg_stat_activity WHERE $victims{$victim} ORDER BY random() LIMIT 1"
	);
	$victim = 'server' unless $pid;
	$pid ? $server->kill_one($pid) : $server->kill_all;
	$killed{$victim}++;
	$_->kill_kill for @loads;
	$server->lose_unsynced_writes if $victim eq 'server';
	$server->start;

	if ($round % 10 == 0)
	{
		$standby->stop('immediate');
		$standby->start;
	}
	is_twin($primary, $_, "kill $round ($victim): $_")
	  or BAIL_OUT("seed $seed")
	  for @tables;
}

my $last_xid = $primary->safe_psql('postgres', 'SELECT pg_current_xact_id()');
cmp_ok($last_xid - $first_xid, '>', $kills, 'the writers did write');
$primary->wait_for_catchup($standby);
is(digest($standby, $_), digest($primary, "${_}_twin"), "the standby has $_")
  for @tables;
no_stray_files($_, 'no file is left over on the ' . $_->name) for $primary, $standby;

# The last is from a parallel worker that starts after its leader was cancelled.
my $expected = join q{|}, map { quotemeta } 'deadlock detected',
  'conflict with recovery', 'could not receive', 'could not send',
  'canceling autovacuum task', 'could not attach to dynamic shared area';
for my $node ($primary, $standby)
{
	my @errors = grep { /ERROR:|PANIC:|TRAP:|by[ ]signal[ ](?!9)/x && !/$expected/x }
	  split /\n/x, slurp_file($node->logfile);
	is_deeply(\@errors, [], 'no reader or worker met an error on the ' . $node->name);
}
note sprintf '%d transactions wrote %s rows; kills: %s', $last_xid - $first_xid,
  $primary->safe_psql('postgres', 'SELECT last_value FROM ids'),
  join ', ', map { "$killed{$_} $_" } sort keys %killed;

done_testing();
