# One row for each key, for every kind of reader and after every kind of removal; and
# reading parts whose order a new collation has made wrong.
use strict;
use warnings;

use MergetreeTest qw(start_node same_rows);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('engines', conf => ['allow_in_place_tablespaces = on']);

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

# Each case is a table, what is done to it with merges stopped, a query and its answer.
my @cases = (
	[
		'a filter meets no version whose successor was skipped',
		q{(a int, b int, x int) USING mergetree WITH (order_by = 'a, b', engine = 'replacing')},
		'INSERT INTO t SELECT 1, b, (b <= 1500)::int FROM generate_series(1, 3000) b;'
		  . 'INSERT INTO t SELECT 1, b, 1 FROM generate_series(1501, 3000) b',
		'SELECT count(*) FROM t WHERE 1 / x > 0 AND b::bigint::numeric < 1000;'
		  . 'SELECT count(*) FROM t WHERE (1 / x > 0 AND b = 5) OR (2 / x > 0 AND b IN (6, 7))',
		"999\n3"
	],
	[
		'nor one whose successor a LIMIT has made needless',
		q{(a int, b int, x int) USING mergetree
		WITH (order_by = 'a, b', engine = 'replacing', index_granularity = 1024)},
		'INSERT INTO t SELECT g / 2, g, 0 FROM generate_series(1, 19999, 2) g;'
		  . 'INSERT INTO t SELECT g / 2, g, 1 FROM generate_series(0, 19999) g',
		'SELECT b FROM t WHERE 1 / x > 0 ORDER BY b LIMIT 2',
		"0\n1"
	],
	[
		'only the whole sum has to fit',
		q{(k int, p text, n smallint, d numeric(3, 1)) USING mergetree
		WITH (order_by = 'k', engine = 'summing', partition_by = 'p', index_granularity = 8)},
		'INSERT INTO t SELECT k, p, p * 30000, p * 99.9 FROM generate_series(1, 300),'
		  . 'generate_series(1, 2) k, generate_series(-1, 1, 2) p',
		q{TABLE t ORDER BY k; SELECT FROM mergetree.optimize('t', final => true); TABLE t ORDER BY k},
		"1|1|0|0.0\n2|1|0|0.0\n1|1|0|0.0\n2|1|0|0.0"
	],
	[
		'the default of a new column counts once for each key',
		q{(k int, n int) USING mergetree WITH (order_by = 'k', engine = 'summing')},
		'INSERT INTO t VALUES (1, 1), (1, 1); ALTER TABLE t ADD a int DEFAULT 5;'
		  . 'INSERT INTO t VALUES (1, 1, 1); SET mergetree.final = off;'
		  . 'ALTER TABLE t ADD b int DEFAULT 7 + 0 * random()',
		'TABLE t',
		'1|3|6|7'
	],
	[
		'a rewrite with mergetree.final off keeps the winners',
		q{(k int, n int) USING mergetree WITH (order_by = 'k', engine = 'replacing')},
		'INSERT INTO t VALUES (1, 1); INSERT INTO t SELECT generate_series(1, 2000), 2;'
		  . 'SET mergetree.final = off; ALTER TABLE t SET UNLOGGED',
		'SELECT min(n) FROM t',
		2
	],
	[
		'a mutation is not tried on superseded versions',
		q{(k int, x int, y int) USING mergetree WITH (order_by = 'k', engine = 'replacing')},
		'INSERT INTO t SELECT k, x FROM generate_series(0, 1) x, generate_series(1, 900) k ORDER BY x;'
		  . q{SELECT mergetree.mutate('t', 'y = 2 / x')},
		'SELECT sum(y) FROM t',
		1800
	],
	[
		'the last row wins in a load that a subtransaction reads',
		q{(k int, p int, n int) USING mergetree
		WITH (order_by = 'k', engine = 'replacing', partition_by = 'p')},
		q{CREATE FUNCTION peek(n int) RETURNS int LANGUAGE plpgsql AS
		'BEGIN PERFORM FROM t LIMIT 1; RETURN n; EXCEPTION WHEN no_data_found THEN END';
		SET maintenance_work_mem = '1MB';
		INSERT INTO t SELECT g % 1000, g % 13, CASE WHEN g < 20000 THEN g ELSE peek(g) END
		FROM generate_series(1, 20000) g; SELECT mergetree.optimize('t', final => true)},
		'SELECT count(*), min(n) FROM t',
		'1000|19001'
	]);
for my $case (@cases)
{
	my ($name, $definition, $changes, $query, $answer) = @$case;
	sql("CREATE TABLE t $definition; SELECT mergetree.stop_merges('t'); $changes");
	is(sql($query), $answer, $name);
	sql('DROP TABLE t');
}

(undef, undef, $error) = $node->psql('postgres', <<'SQL');
CREATE TABLE prices (k int, n numeric(3, 1)) USING mergetree WITH (order_by = 'k', engine = 'summing');
INSERT INTO prices VALUES (1, 99.9), (1, 0.1);
TABLE prices;
SQL
like(
	$error,
	qr/out[ ]of[ ]range[ ]for[ ]type[ ]numeric[(]3,1[)]/x,
	'a sum that a dump could not restore is an error');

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
sql('ALTER TABLE latest ADD note int');
sql("DELETE FROM $_ WHERE name = 'item 12'") for qw(on_heap plain latest);

sql("CREATE TABLESPACE scratch LOCATION ''");
my $files =
  q{SELECT count(*) FROM pg_tablespace t, pg_ls_tmpdir(t.oid) WHERE spcname = 'scratch'};
is( sql(
		<<"SQL"), "0\n1\n0", 'such parts are sorted in temp_tablespaces, until a rollback');
SET temp_tablespaces = scratch;
BEGIN;
DECLARE c CURSOR FOR SELECT name FROM latest;
$files;
SAVEPOINT s;
MOVE c;
ROLLBACK TO s;
MOVE 1000 c;
$files;
ROLLBACK;
$files;
SQL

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
		"SELECT name, n FROM latest WHERE $range",
		"SELECT name, max(n) FROM on_heap WHERE $range GROUP BY name",
		"newest versions, $stage merging");
	is( sql(q{SET work_mem = '64kB'; SELECT count(mergetree.mutate('latest', 'note = 1'));}
			  . 'SET mergetree.final = off; SELECT count(*), sum(n) FROM latest'),
		"1\n"
		  . sql(
			'SELECT count(*), sum(n) FROM (SELECT max(n) n FROM on_heap GROUP BY name) s'
		  ),
		"old versions are purged in little memory, $stage merging");
	sql("SELECT mergetree.optimize('$_', final => true)") for qw(plain latest);
}

done_testing();
