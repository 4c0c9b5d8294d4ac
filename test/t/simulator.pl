# The shorter patterns of the merge simulator.  "make simulate" runs all of them.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

my $program = PostgreSQL::Test::Utils::tempdir() . '/simulate';
command_ok(
	[
		qw(gcc -O2 -Isrc -o), $program,
		glob('test/simulator/*.c'), qw(src/merge/selector.c -lm)
	],
	'the selector builds without the server');
command_ok([ $program, 100_000 ],
	q{it writes no more than ClickHouse's rule, and keeps no more parts});

done_testing();
