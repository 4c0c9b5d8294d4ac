# pg_dump, in each of its forms, restores rows, access methods and options.
use strict;
use warnings;

use MergetreeTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('dump');
$node->safe_psql(
	'postgres', q{
	CREATE SCHEMA lib;
	CREATE FUNCTION lib.tens(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 / 10; END';
	SET search_path = public, lib;
	SET DateStyle = 'SQL, DMY';
	CREATE TABLE custom (gone int, "a ""b" int, d date) USING mergetree
		WITH (fillfactor = 50, partition_by = 'tens("a ""b")', order_by = $$d > '02/03/2026' DESC, d$$,
			ttl = $$d + interval '100 years'$$, max_delay_to_insert = '20ms');
	ALTER TABLE custom DROP gone;
	CREATE ROLE app;
	GRANT USAGE ON SCHEMA lib TO app;
	ALTER TABLE custom OWNER TO app;
	INSERT INTO custom SELECT g % 30, date '2026-01-01' + g FROM generate_series(1, 300) g;

	CREATE TABLE keyed (id int PRIMARY KEY, n int) USING mergetree;
	INSERT INTO keyed SELECT g, g FROM generate_series(1, 300) g;
	SELECT mergetree.stop_merges('keyed'), mergetree.mutate('keyed', 'n = -n');
	CREATE TABLE unsorted (id int PRIMARY KEY) USING mergetree WITH (order_by = '');
	CREATE MATERIALIZED VIEW viewed USING mergetree WITH (order_by = 'n') AS TABLE keyed;

	CREATE TABLE stock (k int, v int) USING mergetree
		WITH (engine = 'replacing', order_by = 'k', parts_to_throw_insert = 1);
	INSERT INTO stock VALUES (1, 1), (2, 1), (1, 2);

	CREATE TABLE parent (k int) PARTITION BY LIST (k) USING mergetree WITH (order_by = 'k');
	CREATE TABLE ours PARTITION OF parent FOR VALUES IN (1);
	CREATE TABLE theirs PARTITION OF parent DEFAULT USING heap;
	INSERT INTO parent VALUES (1), (2)});

sub contents
{
	my ($database, $tables) = @_;
	return $node->safe_psql(
		$database, qq{
		SELECT format('SELECT %L, %L, %L, array_agg(t ORDER BY t) FROM %I t',
			relname, amname, reloptions, relname)
		FROM pg_class c LEFT JOIN pg_am a ON a.oid = relam
		WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'm', 'p')
			AND relname ~ '$tables' ORDER BY relname \\gexec});
}

my $directory = PostgreSQL::Test::Utils::tempdir();
my %forms = (
	plain => [],
	inserts => ['--inserts'],
	one_table => [ '-t', 'stock' ],
	parallel => [ '-Fd', '-j2' ]);
for my $form (sort keys %forms)
{
	my $dump = "$directory/$form";
	$node->safe_psql('postgres', "CREATE DATABASE $form");
	$node->safe_psql($form, 'CREATE EXTENSION mergetree') if $form eq 'one_table';
	$node->command_ok([ 'pg_dump', @{ $forms{$form} }, '-f', $dump, 'postgres' ],
		"$form dump");
	$node->command_ok(
		$form eq 'parallel'
		? [ 'pg_restore', '-j2', '-e', '-d', $form, $dump ]
		: [ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-d', $form, '-f', $dump ],
		"$form restore");
	is( contents($form, q{}),
		contents('postgres', $form eq 'one_table' ? 'stock' : q{}),
		"$form round trip");
}

done_testing();
