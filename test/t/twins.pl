# Random transactions from several connections leave a mergetree table and its heap
# twin equal, and every statement on the way gives the same result on both.
# SEED and STEPS in the environment choose another or a longer run.
use strict;
use warnings;

use File::Basename qw(dirname);
use MergetreeTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = $ENV{SEED} // 1;
my $steps = $ENV{STEPS} // 1200;
my $ids = 4000;
srand $seed;

my $node = start_node('twins');
$node->safe_psql('postgres', slurp_file(dirname(__FILE__) . '/../twins/twins.sql'));

sub pick { my @choices = @_; return $choices[ rand @choices ]; }

sub condition
{
	my $id = int rand $ids;
	my $k = int rand 50;
	return pick(
		"id = $id",
		'id = ' . int rand 8,
		"id BETWEEN $id AND $id + " . pick(3, 30, 900),
		"k = $k",
		"k = $k AND id > $id",
		"id % 101 = $k");
}

sub new_rows
{
	my $first = pick(int rand 8, int rand $ids, int rand $ids);
	my $count = pick(1, 1, 1, 5, 150, 700);
	my $note =
	  pick('NULL', q{'n' || g}, $count < 10 ? 'repeat(md5(g::text), 900)' : q{''});
	my $salt = int rand 1000;
	return "SELECT g, (g * 31 + $salt) % 50, g / 4.0, $note "
	  . "FROM generate_series($first, $first + $count - 1) g";
}

my $insert = 'INSERT INTO @ AS t (id, k, amount, note)';
my @statements = (
	sub { "$insert " . new_rows() },
	sub {
		"$insert " . new_rows() . ' WHERE NOT EXISTS (SELECT FROM @ WHERE id = g)';
	},
	sub { "$insert " . new_rows() . ' ON CONFLICT DO NOTHING RETURNING id' },
	sub {
		"$insert "
		  . new_rows()
		  . ' ON CONFLICT (id) DO UPDATE SET amount = t.amount + 1 RETURNING *, xmax = 0';
	},
	sub { 'UPDATE @ SET amount = amount + 0.5 WHERE ' . condition() . ' RETURNING *' },
	sub { 'UPDATE @ SET k = (k + 7) % 50, note = NULL WHERE ' . condition() },
	sub { 'UPDATE @ SET id = ' . int(rand $ids) . ' WHERE id = ' . int rand $ids },
	sub { 'DELETE FROM @ WHERE ' . condition() . ' RETURNING *' },
	sub {
		'MERGE INTO @ t USING ('
		  . new_rows()
		  . ') s (id, k, amount, note) ON t.id = s.id '
		  . 'WHEN MATCHED AND s.k < 10 THEN DELETE WHEN MATCHED THEN UPDATE SET k = s.k '
		  . 'WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.k, s.amount, s.note)';
	},
	sub {
		'SELECT id FROM @ WHERE '
		  . condition() . ' FOR '
		  . pick('UPDATE', 'NO KEY UPDATE', 'SHARE', 'KEY SHARE')
		  . pick(q{}, ' NOWAIT', ' SKIP LOCKED');
	},
	sub { 'SELECT * FROM @ WHERE ' . condition() },
	sub { 'SELECT k, count(*), sum(amount), max(md5(note)) FROM @ GROUP BY k' },);

my $columns_added = 0;
my @schema_changes = (
	sub { 'ALTER TABLE @ ADD c' . ++$columns_added . " int DEFAULT $columns_added" },
	sub { "ALTER TABLE @ DROP IF EXISTS c$columns_added" },
	sub { 'ALTER TABLE @ ALTER k TYPE ' . pick('int', 'bigint') },
	sub { 'REINDEX TABLE @' });

my @connections =
  map { { psql => $node->background_psql('postgres'), name => $_ } } 1 .. 4;
my (%outcomes, @log);

sub run
{
	my ($connection, $sql) = @_;
	push @log, "$connection->{name}: $sql";
	return $connection->{psql}->query_safe($sql);
}

sub on_both
{
	my ($connection, $sql) = @_;
	my $outcome = run($connection, "SELECT on_both(\$\$$sql\$\$)");
	$outcomes{$outcome}++;
	return if $outcome !~ /^DIFFERENT/;
	note $_ for @log;
	BAIL_OUT("seed $seed: $sql: $outcome");
	return;
}

sub end_transaction
{
	my ($connection) = @_;
	return unless delete $connection->{open};
	delete $connection->{savepoint};
	return run($connection, pick(('COMMIT') x 4, 'ROLLBACK'));
}

sub control_transaction
{
	my ($connection) = @_;
	if (!$connection->{open}++)
	{
		return run($connection,
			'BEGIN ISOLATION LEVEL ' . pick('READ COMMITTED', 'REPEATABLE READ'));
	}
	return end_transaction($connection) if rand() < 0.6;
	return run($connection, 'ROLLBACK TO s')
	  if $connection->{savepoint} && rand() < 0.6;
	$connection->{savepoint} = 1;
	return run($connection, 'SAVEPOINT s');
}

sub maintain
{
	my ($connection) = @_;
	end_transaction($connection);
	my $optimize = q{SELECT mergetree.optimize('ours'};
	return run(
		$connection,
		pick(
			"$optimize)", "$optimize, final => true)",
			'VACUUM (FREEZE) ours', 'ANALYZE'));
}

sub change_schema
{
	my ($connection) = @_;
	end_transaction($_) for @connections;
	on_both($connection, pick(@schema_changes)->());
	my $key = pick('k, id', 'id DESC', 'amount');
	return run($connection,
		pick("ALTER TABLE ours SET (order_by = '$key')", 'VACUUM FULL ours', 'SELECT'));
}

sub choose_plans
{
	my ($connection) = @_;
	my $setting = pick(qw(seqscan indexscan bitmapscan));
	return run($connection, "SET enable_$setting = " . pick('on', 'off'));
}

sub run_statement
{
	my ($connection) = @_;
	return on_both($connection, pick(@statements)->());
}

my @actions = (
	(\&run_statement) x 130,
	(\&control_transaction) x 50,
	(\&maintain) x 12,
	(\&choose_plans) x 6,
	(\&change_schema) x 2);

run($_, 'SET client_min_messages = error') for @connections;
pick(@actions)->(pick(@connections)) for 1 .. $steps;
end_transaction($_) for @connections;
on_both($connections[0], 'SELECT * FROM @');
$_->{psql}->quit for @connections;

cmp_ok($outcomes{same}, '>', $steps / 4, 'statements succeeded alike on both');
cmp_ok($outcomes{'both failed'}, '>', 0, 'and others met locks and conflicts on both');
is($node->safe_psql('postgres', q{SELECT * FROM mergetree.check_table('ours')}),
	q{}, 'the table is sound');

done_testing();
