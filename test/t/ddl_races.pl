# Writers, readers and workers run beside every command that replaces or moves storage.
# Each change is made to a heap twin too.  DURATION in the environment makes the run longer.
use strict;
use warnings;

use MergetreeTest qw(start_node);
use PartFiles qw(create_twins digest_sql is_twin no_stray_files);
use PostgreSQL::Test::Utils;
use Test::More;

my $seconds = $ENV{DURATION} // 5;
my $node = start_node(
	'main',
	conf => [
		'allow_in_place_tablespaces = on',
		'max_prepared_transactions = 10',
		'deadlock_timeout = 50ms',
		'client_min_messages = warning'
	]);

# Old snapshots read "kept".  Only "t" meets the commands that hide rows from them.
my @tables = qw(t kept);
$node->safe_psql(
	'postgres',
	"CREATE TABLESPACE other LOCATION ''; CREATE SEQUENCE ids;" . join q{},
	map {
		create_twins($_)
		  . "ALTER TABLE $_ SET (partition_by = 'id / 20000'); CREATE INDEX ${_}_id ON $_ (id);"
	} @tables);

my $noise = join ' || ', map { "sha512(int8send(id * 4 + $_))" } 0 .. 3;
my $pick = "SELECT last_value - (random() * 20000)::int AS id FROM ids \\gset\n";
my $compare = sprintf 'SELECT 1 / (%s = %s)::int;', digest_sql('T'),
  digest_sql('T_twin');

sub insert
{
	my ($count) = @_;
	return
		"WITH twin AS (INSERT INTO T_twin SELECT id, id % 7, $noise FROM "
	  . "(SELECT nextval('ids') id FROM generate_series(1, $count)) s RETURNING id, n, noise) "
	  . 'INSERT INTO T TABLE twin;';
}

sub change
{
	my ($verb, $where) = @_;
	my $twin = $verb =~ s/\bT\b/T_twin/rx;
	return "${pick}WITH twin AS ($twin WHERE $where RETURNING id) "
	  . "$verb WHERE $where AND id IN (TABLE twin);";
}

sub locked
{
	my ($sql) = @_;
	return "BEGIN; LOCK T_twin, T IN EXCLUSIVE MODE; $sql COMMIT;";
}

sub on_both
{
	my ($sql) = @_;
	return ($sql =~ s/\bT\b/T_twin/rx) . $sql;
}

my $optimize = "SELECT mergetree.optimize('T');";
my $drop_partition = <<~'SQL';
	SELECT mergetree.drop_partition('T', (min(id) / 20000)::text) FROM T_twin HAVING count(*) > 0;
	DELETE FROM T_twin WHERE id / 20000 = (SELECT min(id) / 20000 FROM T_twin);
	SQL

# Each entry is a weight and a script for table T.
my @for_all = (
	[ 20, insert(1) ],
	[ 8, insert(600) ],
	[ 4, insert(5000) ],
	[ 1, 'BEGIN;' . insert(5000) . "SAVEPOINT s; $optimize ROLLBACK TO s; COMMIT;" ],
	[
		2,
		"\\set gid random(1, 1000000000)\nBEGIN;"
		  . insert(3000)
		  . "PREPARE TRANSACTION ':gid'; ROLLBACK PREPARED ':gid';"
	],
	[ 6, change('UPDATE T SET n = n + 1', 'id BETWEEN :id AND :id + 50') ],
	[ 6, change('DELETE FROM T', 'id BETWEEN :id AND :id + 2000') ],
	[ 2, $optimize ],
	[ 3, locked($drop_partition) ],
	[
		1,
		locked(
				"SELECT mergetree.mutate('T', 'noise = substr(noise, 2)');"
			  . 'UPDATE T_twin SET noise = substr(noise, 2);')
	],
	[
		2,
		locked(on_both('ALTER TABLE T DROP IF EXISTS added, ADD added int DEFAULT 5;'))
	],
	[ 3, 'VACUUM (FREEZE) T;' ],
	[ 2, 'VACUUM FULL T;' ],
	[ 1, 'BEGIN; CLUSTER T USING T_id; ROLLBACK;' ],
	[ 1, 'ALTER TABLE T SET TABLESPACE other;' ],
	[ 1, 'ALTER TABLE T SET TABLESPACE pg_default;' ],
	[ 1, "SELECT mergetree.stop_merges('T'); SELECT mergetree.start_merges('T');" ],
	[ 2, 'SELECT mergetree.remove_orphans();' ]);
my $begin = 'BEGIN ISOLATION LEVEL REPEATABLE READ;';
my %for_one = (
	kept => [ [ 6, "$begin SELECT;\n\\sleep 200 ms\n$compare COMMIT;" ] ],
	t => [
		[ 6, "$begin LOCK T_twin, T IN ACCESS SHARE MODE; $compare COMMIT;" ],
		[ 1, 'TRUNCATE T_twin, T;' ],
		[ 1, 'BEGIN; TRUNCATE T_twin, T;' . insert(5000) . 'ROLLBACK;' ],
		[ 1, 'ALTER TABLE T SET UNLOGGED; ALTER TABLE T SET LOGGED;' ],
		[
			1,
			"ALTER TABLE T SET (order_by = 'id'); ALTER TABLE T SET (order_by = 'n, id');"
		]
	]);

my %scripts;
for my $table (@tables)
{
	$scripts{ 'race' . keys(%scripts) . "\@$_->[0]" } =
	  $_->[1] =~ s/\bT(?=\b|_)/$table/grx
	  for @for_all, @{ $for_one{$table} };
}
$node->pgbench(
	"--no-vacuum --client=5 --time=$seconds --max-tries=20",
	0,
	[qr/actually[ ]processed:[ ][1-9]/x],
	[qr/\A(?![\s\S]*error)/x],
	'readers find the tables equal throughout',
	\%scripts);
is_twin($node, $_, "$_ ends with its twin's rows") for @tables;
$node->safe_psql('postgres', 'SELECT mergetree.remove_orphans()');
no_stray_files($node, 'no file is left over');
unlike(
	slurp_file($node->logfile),
	qr/WARNING:|background[ ]merge[ ]of/x,
	'no worker failed');

done_testing();
