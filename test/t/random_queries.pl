# Random queries answer as on heap.  "make soak-queries" runs many more.
use strict;
use warnings;

use MergetreeTest qw(start_node);
use RandomQueries qw(load_twins compare_queries @KINDS);
use Test::More;

my %counts =
  (values => 450, patterns => 200, filters => 150, alternatives => 15, lists => 10);
my $node = start_node('random');

load_twins($node, 1, 340, 128);
compare_queries($node, 1, $_, $counts{$_} // 30) for @KINDS;
done_testing();
