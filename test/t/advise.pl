# advise() follows what pg_stat_statements has seen, and its statement converts the table.
use strict;
use warnings;

use MergetreeTest qw(start_node);
use Test::More;

my $node = start_node('advise',
	conf => ["shared_preload_libraries = 'mergetree, pg_stat_statements'"]);

sub advice
{
	my ($table) = @_;
	my $rows = $node->safe_psql('postgres',
		"SELECT item, value FROM mergetree.advise('$table')");
	return { map { split /[|]/x, $_, 2 } split /\n/x, $rows };
}

$node->safe_psql(
	'postgres', q{
	CREATE TABLE visits (id int PRIMARY KEY, "Site" int, day date, address bigint, body json);
	INSERT INTO visits
	SELECT g, abs(hashint4(g)) % 40, date '2026-01-01' + g / 500, hashint8(g), '{}'
	FROM generate_series(1, 50000) g;
	CREATE TABLE bare (a int, b int);
	CREATE TABLE parent (a int) PARTITION BY LIST (a)});
is(advice('visits')->{order_by}, 'day', 'with nothing known, time comes first');
is(advice('bare')->{order_by}, q{}, 'an empty table gets no key');
like(
	($node->psql('postgres', "SELECT mergetree.advise('parent')"))[2],
	qr/one[ ]of[ ]its[ ]partitions/x,
	'a partitioned table is refused');
$node->safe_psql('postgres',
	q{CREATE TABLE latest (k int) USING mergetree WITH (order_by = 'k', engine = 'Replacing')}
);
like(
	($node->psql('postgres', "SELECT mergetree.advise('latest')"))[2],
	qr/sort[ ]key[ ]identifies/x,
	'so is a table that another sort key would take rows from');

$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION pg_stat_statements;
	CREATE INDEX by_site ON visits ("Site");
	SELECT count(*) FROM visits v WHERE v."Site" = 3 AND day > date '2026-03-01' - interval '1 day';
	SELECT day, count(*) FROM visits WHERE "Site" IN (1, 2) GROUP BY day;
	SELECT * FROM (SELECT * FROM public.visits WHERE address = 7) s;
	SELECT * FROM visits WHERE id = 7;
	SELECT * FROM bare JOIN visits ON a = id WHERE b = 1});
my $advice = advice('visits');
like($advice->{order_by}, qr/^"Site",[ ]/x, 'the most searched column leads');
unlike($advice->{order_by}, qr/\bid\b/x,
	'a lookup that the primary key serves does not count');
is($advice->{bloom_filter}, 'address', 'a lookup by another column gets a filter');
is($advice->{needless_index}, 'public.by_site', 'the index on the key is needless');

$node->safe_psql('postgres', "DROP INDEX by_site; $advice->{statement}");
my $ratio = $node->safe_psql(
	'postgres', qq{
	SELECT bytes_on_disk::float8 / pg_size_bytes('$advice->{expected_size}')
	FROM mergetree.tables WHERE table_name = 'visits'::regclass});
ok($ratio > 0.5 && $ratio < 2,
	"the converted table has about the expected size ($ratio)");

done_testing();
