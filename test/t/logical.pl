# Logical replication from heap to mergetree and back, and what a decoder sees.
use strict;
use warnings;

use MergetreeTest qw(start_node);
use PartFiles qw(rows_from digest);
use PostgreSQL::Test::Utils;
use Test::More;

my $source = start_node(
	'source',
	allows_streaming => 'logical',
	conf => [ 'logical_decoding_work_mem = 1MB', 'max_prepared_transactions = 1' ]);
my $target = start_node('target');

# Each table is named after its method on the source, and has the other on the target.
my %identity = (keyed => 'PRIMARY KEY', full => q{});
my @tables;
for my $method (qw(heap mergetree))
{
	for my $kind (sort keys %identity)
	{
		my $table = "${method}_$kind";
		my $create =
		  "CREATE TABLE $table (id bigint $identity{$kind}, n bigint, noise bytea)";
		my $full = $kind eq 'full' ? "ALTER TABLE $table REPLICA IDENTITY FULL;" : q{};
		$source->safe_psql('postgres',
			"$create USING $method; $full INSERT INTO $table " . rows_from(1, 2000));
		$target->safe_psql('postgres',
			"$create USING " . ($method eq 'heap' ? 'mergetree' : 'heap'));
		push @tables, $table;
	}
}
$target->safe_psql('postgres',
	"ALTER TABLE heap_keyed SET (parts_to_throw_insert = 1, max_delay_to_insert = '1ms')"
);
$source->safe_psql('postgres', <<~'SQL');
	CREATE PUBLICATION everything FOR ALL TABLES;
	SELECT pg_create_logical_replication_slot('text', 'test_decoding');
	SQL
my $connection = $source->connstr('postgres') =~ s/'/''/grx;
$target->safe_psql('postgres',
	"CREATE SUBSCRIPTION target CONNECTION '$connection' PUBLICATION everything WITH (streaming)"
);
$target->wait_for_subscription_sync($source, 'target');

sub all_agree
{
	my ($name) = @_;
	$source->wait_for_catchup('target');
	return is_deeply([ map { digest($target, $_) } @tables ],
		[ (digest($source, 'heap_keyed'))[ (0) x @tables ] ], $name);
}

sub change_all
{
	my ($sql) = @_;
	return $source->safe_psql('postgres', join "\n",
		map { $sql =~ s/\bT\b/$_/grx } @tables);
}

all_agree('the first copy');

my $bulk = rows_from(10_001, 3000);
change_all(<<~"SQL");
	INSERT INTO T $bulk;
	INSERT INTO T VALUES (-1, NULL, NULL), (-2, 2, '');
	COPY T FROM STDIN;
	-3\t3\t\\N
	\\.
	UPDATE T SET n = n + 1 WHERE id IN (-2, 5, 10005);
	UPDATE T SET id = -id WHERE id IN (7, 10007);
	DELETE FROM T WHERE id IN (-1, 9, 10009);
	BEGIN;
	INSERT INTO T VALUES (-4, 4, NULL);
	SAVEPOINT s; DELETE FROM T WHERE id = 11; INSERT INTO T VALUES (-6, 6, NULL); ROLLBACK TO s;
	UPDATE T SET n = 44 WHERE id = -4;
	PREPARE TRANSACTION 'p';
	COMMIT PREPARED 'p';
	SQL
all_agree('loads, inserts, updates, deletes and savepoints');
is( $target->safe_psql(
		'postgres',
		"SELECT delayed_inserts > 0, rejected_inserts FROM mergetree.totals_of('heap_keyed')"
	),
	't|0',
	'a subscriber with too many parts is delayed, and never refused');

$source->safe_psql('postgres',
	"INSERT INTO $_ VALUES (5, 0), (-8, 0) ON CONFLICT (id) DO UPDATE SET n = 55")
  for qw(heap_keyed mergetree_keyed);
$source->safe_psql('postgres',
	"UPDATE $_ SET n = 55 WHERE id = 5; INSERT INTO $_ VALUES (-8, 0)")
  for qw(heap_full mergetree_full);
$source->safe_psql('postgres',
	"SELECT mergetree.optimize('$_', final => true); VACUUM FULL $_")
  for qw(mergetree_keyed mergetree_full);
$target->safe_psql('postgres', "SELECT mergetree.optimize('$_', final => true)")
  for qw(heap_keyed heap_full);
change_all('DELETE FROM T WHERE id IN (5, -7, 10011);');
all_agree('upserts, and changes after merges and rewrites');

my %decoded;
for (
	split /\n/x,
	$source->safe_psql(
		'postgres', "SELECT data FROM pg_logical_slot_get_changes('text', NULL, NULL)"))
{
	push @{ $decoded{$1} }, $2 if /^table[ ]public[.](\w+):[ ](.*)/x;
}
is_deeply(
	[ sort @{ $decoded{"mergetree_$_"} } ],
	[ sort @{ $decoded{"heap_$_"} } ],
	"a decoder sees what it sees of heap, and no merge ($_)") for sort keys %identity;

change_all(<<~'SQL');
	TRUNCATE T;
	INSERT INTO T SELECT 1, 1, string_agg(sha512(int4send(i)), '') FROM generate_series(1, 30000) i;
	UPDATE T SET n = 2;
	SQL
all_agree('TRUNCATE, and a value of 2 MB');

done_testing();
