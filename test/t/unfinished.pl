# Many transactions that stay unfinished while merges go on around them.  They are
# prepared, so that they need no connections.
use strict;
use warnings;

use MergetreeTest qw(start_node same_rows);
use Test::More;

my $node = start_node('unfinished', conf => ['max_prepared_transactions = 450']);
my $optimize = q{SELECT mergetree.optimize('ours', final => true);};

sub on_both
{
	my ($statement) = @_;
	return join q{}, map { $statement =~ s/@/$_/gr } qw(ours twin);
}

sub check
{
	my ($when) = @_;
	same_rows($node, 'TABLE ours', 'TABLE twin', "a scan agrees $when");
	same_rows(
		$node,
		'SET enable_seqscan = off; SET mergetree.vectorize = off;'
		  . 'SELECT * FROM ours WHERE id >= 0',
		'TABLE twin',
		"and so does the index");
	return;
}

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE ours (id int PRIMARY KEY, v int) USING mergetree;
CREATE TABLE twin (id int PRIMARY KEY, v int);
SQL

# A fold mark has fewer ranges than this, so committed rows stay unfolded in between,
# and some of those are deleted.
my @open = 1 .. 40;
$node->safe_psql(
	'postgres',
	join q{},
	map {
			'BEGIN;'
		  . on_both("INSERT INTO @ VALUES ($_, 0);")
		  . "PREPARE TRANSACTION '$_';"
		  . on_both(
			"INSERT INTO @ SELECT $_ * 100 + g, 0 FROM generate_series(0, $_) g;")
		  . on_both("DELETE FROM @ WHERE id = $_ * 100;")
	} @open);
for my $round (0 .. 2)
{
	$node->safe_psql('postgres', "$optimize VACUUM ours;");
	check("in round $round");
	$node->safe_psql(
		'postgres',
		join q{},
		on_both("UPDATE @ SET v = v + 1 WHERE id > 100 AND id % 3 = $round;"),
		map { ($_ % 4 ? 'COMMIT' : 'ROLLBACK') . " PREPARED '$_';" }
		  grep { $_ % 3 == $round } @open);
}
$node->safe_psql('postgres', "$optimize VACUUM (FREEZE) ours;");
check('once all have ended');

# The locks on one row share a page.
my $lock = 'BEGIN; SELECT FROM ours WHERE id = 1 FOR KEY SHARE NOWAIT;';
my ($status, $output, $error) =
  $node->psql('postgres', join q{}, map { "$lock PREPARE TRANSACTION '$_';" } 1 .. 450);
my $sharers = $node->safe_psql('postgres', 'SELECT count(*) FROM pg_prepared_xacts');
cmp_ok($sharers, '>=', 400, 'hundreds of transactions share a lock');
like($error, qr/could not obtain lock on row/, 'and one more would wait');

$node->safe_psql('postgres', join q{}, map { "COMMIT PREPARED '$_';" } 1 .. 10);
$node->safe_psql('postgres', 'UPDATE ours SET v = -1 WHERE id = 1');
$node->restart;
($status, $output, $error) =
  $node->psql('postgres', 'SELECT FROM ours WHERE id = 1 FOR UPDATE NOWAIT');
like($error, qr/could not obtain lock on row/, 'the new version has their locks');
$node->safe_psql('postgres', join q{}, map { "COMMIT PREPARED '$_';" } 11 .. $sharers);
is($node->safe_psql('postgres', 'DELETE FROM ours WHERE id = 1 RETURNING v'),
	-1, 'until they end');

done_testing();
