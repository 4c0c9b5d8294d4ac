# Tables with part files and heap twins, and checks on both.
package PartFiles;

use strict;
use warnings;

use Exporter 'import';
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes 'usleep';

our @EXPORT_OK = qw(rows_from create_twins load_twins digest digest_sql is_twin
  part_files no_stray_files set_merges);

# A query for rows (id, n, noise). The default count is enough for a part file.
sub rows_from
{
	my ($first, $count) = @_;
	my $end = $first + ($count // 5000) - 1;
	my $noise = join ' || ', map { "sha512(int8send(id * 4 + $_))" } 0 .. 3;
	return "SELECT id, id % 7 AS n, $noise AS noise "
	  . "FROM generate_series(${first}::bigint, $end) id";
}

# SQL that makes a table and its heap twin, TABLE_twin.
sub create_twins
{
	my ($table) = @_;
	return <<~"SQL";
		CREATE TABLE ${table}_twin (id bigint, n bigint, noise bytea) USING heap;
		CREATE TABLE $table (LIKE ${table}_twin) USING mergetree WITH (order_by = 'n, id');
		SQL
}

# One statement that adds rows_from(...) to a table and its twin.
sub load_twins
{
	my ($table, @range) = @_;
	my $rows = rows_from(@range);
	return "WITH twin AS (INSERT INTO ${table}_twin $rows) INSERT INTO $table $rows;";
}

sub digest_sql
{
	my ($table) = @_;
	return
	  "(SELECT count(*) || ' ' || coalesce(sum(hashtext(t::text)), 0) FROM $table t)";
}

sub digest
{
	my ($node, $table, $database) = @_;
	return $node->safe_psql($database // 'postgres', 'SELECT ' . digest_sql($table));
}

# Asserts that a table has its twin's rows, and that check_table finds nothing.
sub is_twin
{
	my ($node, $table, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($got, $expected, @problems) = split /[|\n]/x,
	  $node->safe_psql(
		$database // 'postgres',
		sprintf "SELECT %s, %s; SELECT * FROM mergetree.check_table('$table')",
		digest_sql($table), digest_sql("${table}_twin"));
	return is(join(q{ }, $got, @problems), $expected, $name);
}

sub set_merges
{
	my ($table, $on) = @_;
	return sprintf "SELECT FROM mergetree.%s_merges('$table');", $on ? 'start' : 'stop';
}

# The part files of a database, as the file system has them: every file with a label.
sub part_files
{
	my ($node, $database) = @_;
	my $oid = $node->safe_psql($database // 'postgres',
		'SELECT oid FROM pg_database WHERE datname = current_database()');
	my $data = $node->data_dir;
	my $major = $node->pg_version->major;
	my @files = sort map { substr $_, length "$data/" } grep { _has_label($_) }
	  grep { m{/(\d+)$}x && $1 >= 16_384 }
	  glob "$data/base/$oid/* $data/pg_tblspc/*/PG_${major}_*/$oid/*";
	return @files;
}

sub _has_label
{
	my ($path) = @_;
	open my $file, '<:raw', $path or return 0;
	read $file, my $start, 50;
	close $file;
	return $start =~ /^.{40}mergetree\0/sx;
}

# Asserts that the part files come to be exactly those that mergetree.parts names.
# Options: now => 1 allows no wait for the workers; database => NAME.
sub no_stray_files
{
	my ($node, $name, %options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $database = $options{database} // 'postgres';
	my $deadline =
	  time + ($options{now} ? 0 : $PostgreSQL::Test::Utils::timeout_default / 4);
	my ($found, $named);
	while (1)
	{
		$found = join "\n", part_files($node, $database);
		$named = $node->safe_psql($database,
			'SELECT path FROM mergetree.parts WHERE path IS NOT NULL ORDER BY path COLLATE "C"'
		);
		last if $found eq $named || time >= $deadline;
		usleep(50_000);
	}
	return is($found, $named, $name);
}

1;
