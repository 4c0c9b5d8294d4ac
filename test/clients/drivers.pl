# Each driver's program must print the same when its tables are mergetree's as heap's.
use strict;
use warnings;

use IPC::Run;
use MergetreeTest qw(new_node);
use Test::More;

# The JDBC driver speaks only TCP.
my $node = new_node('drivers', conf => ["listen_addresses = '127.0.0.1'"]);
$node->start;
my $user = $node->safe_psql('postgres', 'SELECT current_user');

my $url = 'jdbc:postgresql://127.0.0.1:' . $node->port . "/client?user=$user";
my @java = qw(java -cp /usr/share/java/postgresql.jar test/clients/Jdbc.java);
my %programs = (
	'JDBC' => [ @java, $url ],
	'JDBC with rewritten batches' => [ @java, "$url&reWriteBatchedInserts=true" ],
	'psycopg' => [qw(/usr/bin/python3 test/clients/with_psycopg.py)],
	'node-postgres' => [qw(node test/clients/built/node-postgres.cjs)],
	'Sequelize' => [qw(node test/clients/built/sequelize.cjs)]);

sub transcript
{
	my ($name, $method) = @_;
	$node->safe_psql('postgres',
		'DROP DATABASE IF EXISTS client WITH (FORCE); CREATE DATABASE client');
	$node->safe_psql(
		'client', "CREATE EXTENSION mergetree;
		ALTER DATABASE client SET default_table_access_method = $method");
	local @ENV{qw(PGPORT PGDATABASE PGUSER)} = ($node->port, 'client', $user);
	ok(IPC::Run::run($programs{$name}, '>', \my $output, '2>', \my $errors),
		"$name runs on $method");
	diag $errors if $errors;
	is( $node->safe_psql(
			'client', q{
			SELECT DISTINCT amname FROM pg_class c JOIN pg_am a ON a.oid = relam
			WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace}),
		$method,
		"$name made $method tables");
	return [ split /\n/, $output ];
}

for my $name (sort keys %programs)
{
	is_deeply(
		transcript($name, 'mergetree'),
		transcript($name, 'heap'),
		"$name prints the same on both");
}

done_testing();
