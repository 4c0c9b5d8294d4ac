# Random queries over new tables, seed after seed, for DURATION seconds from SEED on.
use strict;
use warnings;

use MergetreeTest qw(start_node);
use RandomQueries qw(load_twins compare_queries @KINDS);
use Test::More;

my $node = start_node('soak');
my $end = time + ($ENV{DURATION} || 300);

# Rows in a band, and in a granule.
my @sizes = ([ 340, 128 ], [ 1000, 2048 ], [ 400, 8192 ], [ 2500, 8192 ]);

for (my $seed = $ENV{SEED} || 2; time < $end; $seed++)
{
	my ($band_rows, $granularity) = @{ $sizes[ $seed % @sizes ] };
	load_twins($node, $seed, $band_rows, $granularity);
	compare_queries($node, $seed, $_, 20 + int(20_000 / $band_rows)) for @KINDS;
	$node->safe_psql('postgres', "DROP DATABASE seed_$seed WITH (FORCE)");
}
done_testing();
