# parity.pl CASE: a case must print the same on mergetree as on heap.
use strict;
use warnings;

use IPC::Run;
use MergetreeTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my ($case) = @ARGV;
my $node = start_node('parity', conf => ['max_prepared_transactions = 10']);

# Runs the case in a new database, and returns the file that holds its output.
sub run_case
{
	my ($method, @variables) = @_;
	my $file = "tmp_check/log/$method.out";
	$node->safe_psql('postgres',
		'DROP DATABASE IF EXISTS parity WITH (FORCE); CREATE DATABASE parity');
	$node->safe_psql('parity', 'CREATE EXTENSION mergetree');
	my @psql = ('psql', '-Xq', '-d', $node->connstr('parity'), '-f', $case);
	IPC::Run::run([ @psql, map { "-v$_" } "am=$method", @variables ], '>&', $file)
	  or fail("psql reaches the end on $method");
	return $file;
}

my $expected = run_case('heap', 'heap=true', 'using=', 'with=--');
my $actual = run_case('mergetree', 'heap=false', 'using=USING mergetree', 'with=WITH');
my $same = IPC::Run::run([ 'diff', '-u', $expected, $actual ], '>', \my $difference);
ok($same && -s $expected, "$case prints the same as on heap") or diag $difference;

done_testing();
