# One row for each key, for every kind of reader and after every kind of removal; and
# reading parts whose order a new collation has made wrong.
use strict;
use warnings;

use MergetreeTest qw(start_node same_rows);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('engines');

sub sql
{
	my ($statement) = @_;
	return $node->safe_psql('postgres', $statement);
}

# Each key's versions lie in different partitions, and the newer one expires first.
for my $table (qw(dropped expired))
{
	sql(<<"SQL");
CREATE TABLE $table (k int, version int, expires timestamptz) USING mergetree
WITH (order_by = 'k', engine = 'replacing', version_column = 'version', partition_by = 'version');
SELECT mergetree.stop_merges('$table');
INSERT INTO $table SELECT k, 1, '2999-01-01' FROM generate_series(1, 2000) k;
INSERT INTO $table SELECT k, 2, '2000-01-01' FROM generate_series(1, 1500) k;
INSERT INTO $table VALUES (1501, 2, '2000-01-01');
SQL
}
is(sql('COPY dropped (version) TO STDOUT') =~ tr/2//,
	1501, 'COPY TO gives the newest rows');

my ($dump) = run_command([ 'pg_dump', '--table=dropped', $node->connstr('postgres') ]);
is(scalar(() = $dump =~ /^\d+\t[12]\t/gmx), 2000, 'pg_dump gives one row for each key');

sql(q{SELECT mergetree.drop_partition('dropped', '2')});
is(sql('SELECT count(*), min(k) FROM dropped'),
	'499|1502', 'drop_partition uncovers nothing');

sql(q{ALTER TABLE expired SET (ttl = 'expires')});
sql(q{SELECT mergetree.optimize('expired', final => true)});
is(sql('SELECT count(*), min(k) FROM expired'), '499|1502', 'ttl uncovers nothing');

sql(<<'SQL');
CREATE TABLE counters (k int, n smallint) USING mergetree WITH (order_by = 'k', engine = 'summing');
SELECT mergetree.stop_merges('counters');
INSERT INTO counters VALUES (1, 30000), (1, 30000);
SQL
my (undef, undef, $error) = $node->psql('postgres', 'TABLE counters');
like(
	$error,
	qr/sum[ ]in[ ]column[ ]"n".*out[ ]of[ ]range/x,
	'a sum that does not fit is an error');
sql(<<'SQL');
SET mergetree.final = off;
CREATE TABLE aside AS WITH moved AS (DELETE FROM counters WHERE k = 1 RETURNING *) TABLE moved;
ALTER TABLE counters ALTER n TYPE int;
INSERT INTO counters TABLE aside;
SQL
is(sql('TABLE counters'), '1|60000', 'widening the column, as the hint says, cures it');

sql(<<'SQL');
CREATE COLLATION shifting (provider = icu, locale = 'und');
CREATE TABLE on_heap (name text COLLATE shifting, n int);
INSERT INTO on_heap SELECT 'item ' || n % 1500, n FROM generate_series(1, 4000) n;
CREATE TABLE plain (LIKE on_heap) USING mergetree WITH (order_by = 'name', index_granularity = 64);
CREATE TABLE latest (LIKE on_heap) USING mergetree
WITH (order_by = 'name', index_granularity = 64, engine = 'replacing', version_column = 'n');
SELECT mergetree.stop_merges('plain'), mergetree.stop_merges('latest');
INSERT INTO plain SELECT * FROM on_heap WHERE n <= 2000;
INSERT INTO latest SELECT * FROM on_heap WHERE n <= 2000;
SQL

# From here on "item 9" sorts before "item 10".
my $locale = sql(
	q{SELECT attname FROM pg_attribute WHERE attrelid = 'pg_collation'::regclass AND attname ~ 'locale'}
);
sql("UPDATE pg_collation SET $locale = 'und-u-kn' WHERE collname = 'shifting'");
sql("INSERT INTO $_ SELECT * FROM on_heap WHERE n > 2000") for qw(plain latest);
sql("DELETE FROM $_ WHERE name = 'item 12'") for qw(on_heap plain latest);

for my $stage ('before', 'after')
{
	my $range = q{name BETWEEN 'item 9' AND 'item 110'};
	is(sql("SELECT count(DISTINCT name) FROM plain WHERE $range"),
		101, "a range, $stage merging");
	is( sql('SET enable_sort = off; SELECT name FROM plain ORDER BY name DESC'),
		sql('SELECT name FROM on_heap ORDER BY name DESC'),
		"key order, $stage merging");
	same_rows(
		$node,
		"SELECT * FROM latest WHERE $range",
		"SELECT name, max(n) FROM on_heap WHERE $range GROUP BY name",
		"newest versions, $stage merging");
	sql("SELECT mergetree.optimize('$_', final => true)") for qw(plain latest);
}

done_testing();
