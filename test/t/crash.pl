# Kill a backend at each step of each operation, then throw away unsynced writes.
# Every operation changes a heap twin in the same transaction, or no rows at all.
use strict;
use warnings;

use FaultyServer;
use MergetreeTest qw(new_node);
use PartFiles
  qw(rows_from create_twins load_twins digest is_twin no_stray_files set_merges);
use PostgreSQL::Test::Utils;
use Test::More;

# One step in this many is tried. `make test-operations` tries all.
my $stride = $ENV{CRASH_STRIDE} // 8;

my $merge = "SELECT mergetree.optimize('t', final => true);";
my @operations = (
	[ 'insert', load_twins('t', 100_001) . load_twins('t', 200_001, 3) ],
	[ 'merge and swap', $merge ],
	[ 'collection', 'VACUUM t', $merge ],
	[ 'truncate', 'BEGIN; TRUNCATE t, t_twin;' . load_twins('t', 1) . 'COMMIT' ],
	[ 'rewrite', 'VACUUM FULL t' ],
	[ 'drop', 'DROP TABLE t, t_twin' ]);

sub reset_table
{
	my ($node, $then) = @_;
	return $node->safe_psql('postgres',
			'SET client_min_messages = warning; DROP TABLE IF EXISTS t, t_twin;'
		  . create_twins('t')
		  . set_merges('t', 0)
		  . load_twins('t', 1)
		  . 'CHECKPOINT;'
		  . load_twins('t', 10_001, 2000)
		  . load_twins('t', 20_001, 5)
		  . 'WITH twin AS (DELETE FROM t_twin WHERE id % 99 = 0) DELETE FROM t WHERE id % 99 = 0;'
		  . ($then // q{}));
}

sub check_recovery
{
	my ($node, $server, $name) = @_;
	$server->lose_unsynced_writes;
	$server->start;
	is_twin($node, 't', "$name: rows")
	  if $node->safe_psql('postgres', "SELECT to_regclass('t_twin')");
	return no_stray_files($node, "$name: files");
}

for my $wal_level (qw(replica minimal))
{
	my $node = new_node(
		$wal_level,
		conf => [
			"wal_level = $wal_level",
			'autovacuum = off',
			'wal_skip_threshold = 0',
			'max_prepared_transactions = 1'
		]);
	my $server = FaultyServer->new($node);
	$node->safe_psql('postgres', 'CREATE EXTENSION mergetree');

	for my $operation (@operations)
	{
		my ($name, $sql, $preparation) = @{$operation};
		next if $stride > 1 && $wal_level eq 'minimal' && $name ne 'truncate';
		for (my $at = $stride > 1 && $name ne 'drop' ? 3 : 1;; $at += $stride)
		{
			reset_table($node, $preparation);
			last if $server->run_until_step($at, $sql);
			check_recovery($node, $server, "$wal_level, $name, step $at");
		}
	}

	# What was acknowledged is there, with or without a checkpoint after it.
	for my $then (q{}, 'CHECKPOINT')
	{
		reset_table($node, load_twins('t', 30_001) . $then);
		my $acknowledged = digest($node, 't_twin');
		$server->kill_all;
		check_recovery($node, $server, "$wal_level, power cut $then");
		is(digest($node, 't'), $acknowledged, 'every commit is there');
	}

	$node->safe_psql('postgres',
		'BEGIN;' . load_twins('t', 40_001) . "PREPARE TRANSACTION 'p'");
	$server->kill_all;
	$server->lose_unsynced_writes;
	$server->start;
	$node->safe_psql('postgres',
		"SELECT mergetree.remove_orphans(); COMMIT PREPARED 'p'");
	is_twin($node, 't', "$wal_level: a prepared load outlives a power cut");
	next if $wal_level eq 'minimal';

	$server->set_disk_full(1);
	for my $sql ('INSERT INTO t ' . rows_from(50_001),
		$merge, 'INSERT INTO t ' . rows_from(50_001, 3000))
	{
		my (undef, undef, $error) = $node->psql('postgres', $sql);
		like($error, qr/No[ ]space[ ]left/x, 'a full disk fails the statement');
	}
	no_stray_files($node, 'and leaves no file');
	$server->set_disk_full(0);
	$node->safe_psql('postgres', load_twins('t', 50_001, 3000) . $merge);
	is_twin($node, 't', 'writes go on when there is room again');

	$node->safe_psql('postgres', 'CREATE UNLOGGED TABLE u USING mergetree AS TABLE t');
	$node->stop;
	$server->start;
	is(digest($node, 'u'), digest($node, 't'), 'an unlogged table survives a restart');
	$server->kill_all;
	$server->start;
	is(digest($node, 'u'), '0 0', 'is empty after a crash');
	$node->safe_psql('postgres', 'INSERT INTO u TABLE t');
	is(digest($node, 'u'), digest($node, 't'), 'and can be filled again');
	$node->stop;
}

done_testing();
