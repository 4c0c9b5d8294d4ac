# Files that an earlier build wrote can be read, merged and changed.
# With WRITE_FIXTURE set to a path, this makes the current version's fixture instead.
use strict;
use warnings;

use Carp;
use File::Basename;
use MergetreeTest qw(new_node);
use PartFiles qw(is_twin part_files set_merges);
use PostgreSQL::Test::Utils;
use Test::More;

# The fixture's files have numbers from here on, which no new cluster reaches.
my $first_number = 900_000;

my $create = <<~'SQL';
	CREATE EXTENSION mergetree;
	CREATE TABLE t_twin (id bigint, kind smallint, at timestamptz, price numeric(12, 2), ratio float8,
	  flag boolean, label text COLLATE "C", note text COLLATE "C", key uuid, list int[], filler bytea);
	CREATE TABLE t (LIKE t_twin) USING mergetree
	  WITH (order_by = 'kind, id', bloom_filter = 'key', index_granularity = 256);
	SQL

# A part file, an extent, a mask, row-form rows (one of them large) and patches.
# The filler repeats only from granule to granule, which keeps the archive small.
sub fill
{
	my ($table, $fold) = @_;
	my $rows = <<~'SQL';
		SELECT i, i % 5, timestamptz '2026-01-01 UTC' + i * interval '7 s', i % 1000 * 1.25, i % 300 / 8.0,
		  nullif(i % 3, 0) = 1, 'label ' || i % 40, CASE WHEN i % 9 > 0 THEN 'https://example.com/page/' || i END,
		  CASE WHEN i % 7 = 0 THEN md5(i::text)::uuid END, CASE WHEN i % 100 = 0 THEN ARRAY[i, NULL] END,
		  sha512(int4send(i / 5 % 256))
		SQL
	return <<~"SQL";
		INSERT INTO $table $rows FROM generate_series(1, 17000) i;
		INSERT INTO $table $rows FROM generate_series(60001, 61500) i;
		DELETE FROM $table WHERE id % 1000 = 0;
		$fold
		INSERT INTO $table $rows FROM generate_series(70001, 70020) i;
		INSERT INTO $table (id, note) SELECT 0, string_agg(md5(i::text), '' ORDER BY i) FROM generate_series(1, 700) i;
		UPDATE $table SET price = -1 WHERE id IN (5, 60005, 70005);
		SQL
}

sub prepared_node
{
	my ($name, @reset) = @_;
	my $node = new_node($name, conf => [ 'autovacuum = off', "timezone = 'UTC'" ]);
	run_log([ 'pg_checksums', '--no-sync', '--disable', $node->data_dir ]);
	system_or_bail('pg_resetwal', @reset, $node->data_dir);
	$node->start;
	$node->safe_psql('postgres', $create . fill('t_twin', q{}));
	return $node;
}

if (my $archive = $ENV{WRITE_FIXTURE})
{
	my $node = prepared_node('writer', '-o', $first_number);
	$node->safe_psql('postgres',
		set_merges('t', 0) . fill('t', 'VACUUM t;') . 'VACUUM FREEZE t');
	my @files = (
		$node->safe_psql('postgres', "SELECT pg_relation_filepath('t')"),
		part_files($node));
	is(scalar @files, 2, 'the table has a part file');
	$node->stop;
	system_or_bail(
		qw(tar --owner=0 --group=0 --numeric-owner -czf),
		$archive, '-C',
		$node->data_dir . q{/} . dirname($files[0]),
		map { basename $_ } @files);
	done_testing();
	exit;
}

my @fixtures = glob 'test/fixtures/format-*.tar.gz';
ok(@fixtures, 'there are fixtures');
for my $archive (@fixtures)
{
	# The cluster's WAL and xids must be ahead of those in the files.
	my $node =
	  prepared_node(basename($archive, '.tar.gz'), '-l', '000000010000000100000000');
	my $run = sub { return $node->safe_psql('postgres', shift) };
	my ($fork) = (run_command([ 'tar', '-tzf', $archive ]))[0] =~ /^(\d+)/x;
	$run->( "UPDATE pg_class SET relfilenode = $fork WHERE oid = 't'::regclass;"
		  . 'SELECT pg_current_xact_id();' x 200);
	my $directory =
		$node->data_dir
	  . '/base/'
	  . $run->('SELECT oid FROM pg_database WHERE datname = current_database()');
	$node->stop;
	system_or_bail('tar', '-xzf', $archive, '-C', $directory);
	$node->start;

	is_twin($node, 't', "$archive can be read");
	is($run->("SELECT id FROM t WHERE key = md5('777')::uuid"),
		777, 'through its bloom filter too');
	$run->("CREATE INDEX ON t (id); UPDATE $_ SET kind = 9 WHERE id % 777 = 0")
	  for qw(t t_twin);
	$run->("SELECT mergetree.optimize('t', final => true)");
	is_twin($node, 't', 'and changed and merged');

	$node->stop;
	open my $file, '+<:raw', "$directory/$fork" or croak $!;
	seek $file, 28, 0;
	print {$file} pack 'L', 99;
	close $file;
	$node->start;
	like(
		($node->psql('postgres', 'TABLE t'))[2],
		qr/storage[ ]format[ ]version[ ]99/x,
		'a newer format is refused by name');
	$node->stop;
}

done_testing();
