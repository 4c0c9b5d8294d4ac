# Tables outlive a whole turn of the transaction counter, with only autovacuum's help.
use strict;
use warnings;

use MergetreeTest qw(start_node wait_until);
use PartFiles qw(create_twins load_twins is_twin set_merges);
use PostgreSQL::Test::Utils;
use Test::More;

my $node =
  start_node('main', conf => [ 'autovacuum_naptime = 1', 'log_min_messages = error' ]);
sub run { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

# Leaves every kind of stored xid, of committed and of aborted transactions.
sub write_everything
{
	my ($table, $id) = @_;
	my $changes = sub {
		my ($from) = @_;
		return
			load_twins($table, $from, 2000)
		  . load_twins($table, $from + 2000, 5)
		  . "INSERT INTO $table SELECT $from + 3000, 0, noise FROM wide;"
		  . "INSERT INTO ${table}_twin SELECT $from + 3000, 0, noise FROM wide;"
		  . join q{}, map {
				"UPDATE $_ SET n = n + 1 WHERE id % 500 = 1 AND id < $from + 9000;"
			  . "DELETE FROM $_ WHERE id IN ($from + 7, $from + 2003);"
			  . "SELECT FROM $_ WHERE id = $from + 8 FOR SHARE;"
		  } $table, "${table}_twin";
	};
	return run('BEGIN;'
		  . $changes->($id)
		  . 'COMMIT; BEGIN;'
		  . $changes->($id + 10_000)
		  . "SELECT mergetree.optimize('$table', final => true); ROLLBACK");
}

sub jump_to
{
	my ($xid) = @_;
	my $per_segment = 32 * 32_768;
	$node->stop;
	system_or_bail(
		'pg_resetwal', '-e', int($xid / 2**32),
		'-x', $xid % 2**32,
		$node->data_dir);
	append_to_file(
		sprintf('%s/pg_xact/%04X', $node->data_dir, $xid % 2**32 / $per_segment),
		"\0" x (32 * 8192));
	$node->start;
	return wait_until(
		$node,
		'SELECT max(age(datfrozenxid)) < 200000000 FROM pg_database',
		"autovacuum freezes every table at xid $xid");
}

run("CREATE TABLE wide AS SELECT string_agg(sha512(int4send(i)), '') noise FROM generate_series(1, 400) i"
);
run(create_twins($_)) for qw(idle busy);
run('CREATE INDEX ON busy (id);' . set_merges('idle', 0));
write_everything($_, 0) for qw(idle busy);

# The third stop is just short of the end, so that the counter wraps while running.
my $round = 0;
for my $xid (1_500_000_000, 3_000_000_000, 2**32 - 20, 2**32 + 1_500_000_000)
{
	jump_to($xid);
	write_everything('busy', ++$round * 100_000);
	run('SELECT pg_current_xact_id();' x 30);
	write_everything('busy', $round * 100_000 + 50_000);
	is_twin($node, $_, "the $_ table has its rows") for qw(idle busy);
}
run("SELECT mergetree.optimize('idle', final => true)");
write_everything('idle', 100_000);
is_twin($node, 'idle', 'the idle table can be merged and changed again');

done_testing();
