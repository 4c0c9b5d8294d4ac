# Text functions answer as on heap in databases that are not UTF-8.
use strict;
use warnings;

use MergetreeTest qw(start_node);
use Test::More;

my $node = start_node('encodings');

my $keys = join ', ', 1 .. 13;

# In EUC_JP, the bytes of the last character also lie across the first two.
my %characters = (
	LATIN1 => [qw(e9 a9 c9)],
	SQL_ASCII => [qw(c3 a9 ff)],
	EUC_JP => [qw(a4a2 a4a4 a2a4)]);

for my $encoding (sort keys %characters)
{
	my ($one, $two, $three) =
	  map { "convert_from('\\x$_', '$encoding')" } @{ $characters{$encoding} };
	my $values = qq{
		length(t), substr(t, 2, 3), right(t, 2), upper(t), strpos(t, $three), split_part(t, $three, 2),
		replace(t, $three, '-'), btrim(t, 'a'), t LIKE '%' || $three || '%', t ILIKE '_a%' || $two,
		t ~ ('^.' || $two || '+[^a]'), regexp_replace(t, '[^a]', '<\\&>', 'g')};
	$node->safe_psql('postgres',
		"CREATE DATABASE \"$encoding\" TEMPLATE template0 ENCODING '$encoding'");
	$node->safe_psql(
		$encoding, qq{
		CREATE EXTENSION mergetree;
		CREATE TABLE plain AS
		SELECT id, string_agg((ARRAY['a', 'A', $one, $two, $three])[1 + id / (5 ^ place)::int % 5], '') AS t
		FROM generate_series(0, 3124) id, generate_series(0, 4) place GROUP BY id;
		CREATE TABLE columnar USING mergetree WITH (order_by = 'id') AS TABLE plain;
		SELECT mergetree.optimize('columnar')});

	my @answers = map {
		$node->safe_psql($encoding,
			"SELECT id, $values, count(*) FROM $_ GROUP BY $keys ORDER BY id")
	} qw(columnar plain);
	like(
		$node->safe_psql(
			$encoding,
			"EXPLAIN SELECT id, $values, count(*) FROM columnar GROUP BY $keys ORDER BY id"
		),
		qr/MergeTreeAggregate/,
		"$encoding: the values are computed in batches");
	is_deeply(
		[ split /\n/, $answers[0] ],
		[ split /\n/, $answers[1] ],
		"$encoding: as on heap");

	$node->safe_psql(
		$encoding, qq{
		CREATE TABLE long_plain AS SELECT id, md5(t) || t || md5(id::text) AS t FROM plain;
		CREATE TABLE long_columnar USING mergetree AS TABLE long_plain});
	my $lengths = 'SELECT sum(id * length(t)), sum(id * octet_length(t)) FROM';
	is( $node->safe_psql($encoding, "$lengths long_columnar"),
		$node->safe_psql($encoding, "$lengths long_plain"),
		"$encoding: the lengths of long text");
}
done_testing();
