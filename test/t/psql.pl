# psql's describe commands show a table's access method, options and whole size.
use strict;
use warnings;

use MergetreeTest qw(start_node);
use Test::More;

my $node = start_node('psql');
$node->safe_psql(
	'postgres', q{
	CREATE TABLE t (id int, body text) USING mergetree WITH (order_by = 'id');
	INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 400000) g});

my $described = $node->safe_psql('postgres', "\\pset tuples_only off\n\\d+ t");
like($described, qr/^Access method: mergetree$/m, '\d+ names the access method');
like($described, qr/^Options: .*order_by=id/m, '\d+ shows the options');

# The hashes alone hold 16 bytes of entropy a row, or 6,250 kB.
my ($size) = $node->safe_psql('postgres', '\dt+ t') =~ /\|mergetree\|(\d+ [kM]B)\|/;
is($node->safe_psql('postgres', "SELECT pg_size_bytes('$size') >= 400000 * 16"),
	't', '\dt+ counts the part files');

like($node->safe_psql('postgres', '\dA'), qr/^mergetree\|Table$/m, '\dA lists it');

done_testing();
