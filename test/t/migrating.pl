# The reporting replica of docs/migrating.md, with that page's own statements.
use strict;
use warnings;

use FindBin;
use MergetreeTest qw(new_node start_node sql_examples wait_until);
use Test::More;

my @examples = sql_examples("$FindBin::RealBin/../../docs/migrating.md");
my ($publish, $subscribe, $is_ready, $way_back) =
  map { $_->{sql} } grep { $_->{note} =~ /migrating[.]pl/x } @examples;

my $source = new_node(
	'source',
	allows_streaming => 'logical',
	conf => ["shared_preload_libraries = ''"]);
$source->start;
my $replica = start_node('replica');
$source->safe_psql('postgres', $examples[0]{sql} . $publish);

my $connection = $source->connstr('postgres') =~ s/'//grx;
$replica->safe_psql('postgres',
	$subscribe =~ s/host=source[ ]dbname=shop/$connection/rx);
wait_until($replica, $is_ready, 'the first copy ends');

$source->safe_psql(
	'postgres', q{
	INSERT INTO orders VALUES (0, 1, '2026-01-01', 5);
	UPDATE orders SET shop_id = shop_id + 1, total = 0 WHERE id % 100 = 0;
	DELETE FROM orders WHERE id % 170 = 1});
$source->wait_for_catchup('reports');
my $digest = q{SELECT count(*), md5(string_agg(o::text, '' ORDER BY id)) FROM orders o};
is( $replica->safe_psql('postgres', $digest),
	$source->safe_psql('postgres', $digest),
	'the replica follows');

$replica->safe_psql('postgres', $way_back);
is($source->safe_psql('postgres', 'SELECT count(*) FROM pg_replication_slots'),
	0, 'the way back frees the slot');

done_testing();
