# Part files follow their table through every kind of DDL, committed or not.
use strict;
use warnings;

use File::Copy;
use MergetreeTest qw(start_node wait_until);
use PartFiles qw(rows_from create_twins load_twins digest is_twin part_files
  no_stray_files set_merges);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main',
	conf => [ 'max_prepared_transactions = 3', 'allow_in_place_tablespaces = on' ]);
sub run { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }
sub file_count { return scalar(my @files = part_files($node)); }

sub is_stopped
{
	return run(
		"SELECT merges_stopped FROM mergetree.tables WHERE table_name = 't'::regclass");
}

run("CREATE TABLESPACE other LOCATION '';" . create_twins('t') . set_merges('t', 0));
run(load_twins('t', 1) . load_twins('t', 10_001, 3) . load_twins('t', 20_001, 2000));
is(file_count(), 1, 'only the large part has a file');

my ($path) = part_files($node);
my $bytes = (-s $node->data_dir . "/$path") +
  (-s $node->data_dir . q{/} . run("SELECT pg_relation_filepath('t')"));
is( run("SELECT pg_relation_size('t'), pg_relation_size('t', 'main'), pg_relation_size('t', 'fsm')"
	),
	"$bytes|$bytes|0",
	'pg_relation_size counts part files');
is(run(<<~"SQL"), 't|t', 'so do pg_table_size and pg_total_relation_size');
	SELECT pg_table_size('t') - $bytes BETWEEN 0 AND 8192,
	  pg_total_relation_size('t') = pg_table_size('t');
	SQL
like(run('\dt+ t'), qr/\|\d{4}[ ]kB\|/x, 'and \dt+');

my @before = part_files($node);
my $load = 'INSERT INTO t ' . rows_from(30_001);
for my $change (
	$load,
	'DROP TABLE t',
	"TRUNCATE t; $load; TRUNCATE t; $load",
	'ALTER TABLE t SET TABLESPACE other',
	'ALTER TABLE t ALTER n TYPE numeric',
	"$load; SELECT mergetree.optimize('t', final => true)")
{
	my $name = substr $change, 0, 32;
	run("BEGIN; $change; SELECT mergetree.remove_orphans(); ROLLBACK");
	run("BEGIN; SAVEPOINT a; SAVEPOINT b; $change; RELEASE b; ROLLBACK TO a; COMMIT");
	is_deeply([ part_files($node) ], \@before, "rolled back: $name");
}
my (undef, undef, $error) = $node->psql('postgres',
	"SET maintenance_work_mem = '1MB'; INSERT INTO t SELECT id, 1 / (60000 - id), noise FROM ("
	  . rows_from(30_001, 30_000)
	  . ') r');
like($error, qr/division[ ]by[ ]zero/x, 'a load fails at its last row');
is_deeply([ part_files($node) ], \@before, 'and leaves no file');

my $input = $node->basedir . '/input';
run('COPY (' . rows_from(30_001, 30_000) . ") TO '$input'");
my $made = run(<<~"SQL");
	BEGIN; SAVEPOINT a; COPY t FROM '$input';
	SELECT count(path) - 1 FROM mergetree.parts;
	ROLLBACK TO a; COMMIT;
	SQL
cmp_ok($made, '>=', 1, 'a COPY that is long enough for parallel workers writes files');
is_deeply([ part_files($node) ], \@before, 'and its rollback removes them all');
is_twin($node, 't', 'the rows are as they were');

for my $case (
	[ 'ALTER TABLE t SET TABLESPACE other', qr{^pg_tblspc/\S+$}x ],
	[ 'VACUUM FULL t', qr{^pg_tblspc/\S+$}x ],
	[ 'ALTER TABLE t SET TABLESPACE pg_default', qr{^base/\S+$}x ],
	[ 'ALTER TABLE t ALTER n TYPE int', qr{^base/\S+$}x ],
	[ 'ALTER TABLE t SET UNLOGGED', qr{^$}x ],
	[ 'ALTER TABLE t SET LOGGED', qr{^base/\S+$}x ],
	[ 'ALTER TABLE t SET ACCESS METHOD heap', qr{^$}x ])
{
	my ($change, $files) = @{$case};
	run($change);
	is(digest($node, 't'), digest($node, 't_twin'), "$change keeps the rows");
	like(join(q{ }, part_files($node)), $files, '... and leaves the right files');
	is(is_stopped(), 't', '... and merges stopped') if $change !~ /heap/x;
}

run('CREATE MATERIALIZED VIEW m USING mergetree AS TABLE t; REFRESH MATERIALIZED VIEW m'
);
is(file_count(), 1, 'REFRESH replaces the files');
run('DROP TABLE t, t_twin CASCADE');
is(file_count(), 0, 'a cascade removes them');

run(create_twins('t') . set_merges('t', 0));
run('BEGIN;' . load_twins('t', 1) . "PREPARE TRANSACTION 'load'");
run(    'BEGIN; CREATE TABLE fresh USING mergetree AS '
	  . rows_from(1)
	  . "; PREPARE TRANSACTION 'new'");

# Only the merge writes a file, and does so before its subtransaction has an xid.
run(    'BEGIN;'
	  . create_twins('late')
	  . "ALTER TABLE late SET (partition_by = 'id > 0');"
	  . load_twins('late', 0, 3000)
	  . load_twins('late', 3000, 3000)
	  . "SELECT mergetree.optimize('late', 'f');"
	  . "SAVEPOINT s; SELECT mergetree.optimize('late'); PREPARE TRANSACTION 'late'");
$node->stop('immediate');
$node->start;
run('SELECT mergetree.remove_orphans()');
is(file_count(), 3, 'the files of prepared transactions are no orphans');
run("COMMIT PREPARED 'late'");

# The other prepared transactions make these commands keep the table's history.
run("ALTER TABLE $_ ADD added text DEFAULT 'old'; CREATE INDEX ${_}_id ON $_ (id)")
  for qw(late late_twin);
for my $rewrite ('VACUUM FULL late', 'CLUSTER late USING late_id', 'CLUSTER')
{
	run($rewrite);
	is_twin($node, 'late', "$rewrite keeps the default of an added column");
}
is(run('BEGIN; CLUSTER late; SELECT count(added) FROM late; ROLLBACK'),
	6000, 'also within its transaction');
run('DROP TABLE late, late_twin');

run("COMMIT PREPARED 'load'");
run("ROLLBACK PREPARED 'new'");
is_twin($node, 't', 'COMMIT PREPARED');
run('SELECT mergetree.remove_orphans()');
no_stray_files($node, 'ROLLBACK PREPARED');
run("BEGIN; DROP TABLE t; PREPARE TRANSACTION 'drop'");
run("ROLLBACK PREPARED 'drop'");
is_twin($node, 't', 'a prepared DROP that is rolled back');

($path) = part_files($node);
my $directory = $node->data_dir . q{/} . ($path =~ s{/\d+$}{}rx);
copy($node->data_dir . "/$path", "$directory/4000000001");
copy($node->data_dir . q{/} . run("CHECKPOINT; SELECT pg_relation_filepath('t_twin')"),
	"$directory/4000000002");
run('SELECT mergetree.remove_orphans()');
ok(-s "$directory/400000000$_", "a file that the extension did not make stays ($_)")
  for 1, 2;
unlink "$directory/4000000001", "$directory/4000000002";

$node->safe_psql('template1', 'CREATE DATABASE copied TEMPLATE postgres');
is_twin($node, 't', 'CREATE DATABASE copies part files', 'copied');
(undef, undef, $error) =
  $node->psql('template1',
	'CREATE DATABASE partial TEMPLATE postgres STRATEGY WAL_LOG');
like($error, qr/Use[ ]STRATEGY[ ]FILE_COPY/x, 'and refuses a strategy that would not');
run('ALTER DATABASE copied SET TABLESPACE other');
$node->safe_psql('copied', 'SELECT mergetree.remove_orphans()');
is_twin($node, 't', 'a database moves with its part files', 'copied');
$node->safe_psql('copied', 'DROP EXTENSION mergetree CASCADE');
is_deeply([ part_files($node, 'copied') ], [], 'DROP EXTENSION removes them');

run("BEGIN; TRUNCATE t, t_twin; PREPARE TRANSACTION 'empty'");
run("COMMIT PREPARED 'empty'");
is(file_count(), 0, 'a prepared TRUNCATE removes the files');
run('BEGIN; TRUNCATE t; TRUNCATE t; COMMIT');
is(is_stopped(), 't', 'TRUNCATE leaves merges stopped');
run(load_twins('t', 1, 2000));
$node->safe_psql('template1',
	'CREATE DATABASE small TEMPLATE postgres STRATEGY WAL_LOG');
is_twin($node, 't', 'WAL_LOG copies a database without part files', 'small');

run(join q{}, map { load_twins('t', $_ * 10_000, 2000) } 1 .. 4);
run("SELECT mergetree.optimize('t', final => true);" . set_merges('t', 1));
wait_until(
	$node,
	"SELECT (pg_stat_file(pg_relation_filepath('t'))).size < 200000",
	'the main fork gives back the space of merged extents');
is_twin($node, 't', 'and the rows stay');

# Tree pages and extents that are still needed lie at the far end of this one.
run(    create_twins('gaps')
	  . set_merges('gaps', 0)
	  . "ALTER TABLE gaps SET (partition_by = 'id / 500')");
run(load_twins('gaps', 0, 27_000) . load_twins('gaps', 27_000, 3000));
run(join q{}, map { "SELECT FROM mergetree.drop_partition('gaps', '$_');" } 0 .. 53);
run('DELETE FROM gaps_twin WHERE id < 27000');
ok( $node->poll_query_until(
		'postgres', "VACUUM gaps; SELECT pg_table_size('gaps') < 1200000",
		"VACUUM\nt"),
	'VACUUM closes gaps in the main fork');
$node->stop('immediate');
$node->start;
is_twin($node, 'gaps', 'and what it moved survives a crash');

# An abort removes a part's file at any moment, so nobody else may be reading it.
run(create_twins('keyed') . 'CREATE UNIQUE INDEX ON keyed (id)');
my %others = map { $_ => 1 } part_files($node);
run('BEGIN; INSERT INTO keyed ' . rows_from(1) . "; PREPARE TRANSACTION 'keyed'");
$node->restart;
my @uncommitted = grep { !$others{$_} } part_files($node);
is(scalar @uncommitted, 1, 'an open transaction has written a part file');
truncate $node->data_dir . "/$uncommitted[0]", 0 or BAIL_OUT("truncate: $!");
$node->psql(
	'postgres',
	"SET lock_timeout = '100ms'; INSERT INTO keyed " . rows_from(5, 1),
	stderr => \my $error);
like(
	$error,
	qr/lock[ ]timeout/x,
	'a rival for one of its keys waits without reading it');
run("ROLLBACK PREPARED 'keyed'");

done_testing();
