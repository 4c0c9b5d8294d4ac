# Damage to a part is an error that names it, whether or not pages have checksums.
use strict;
use warnings;

use Carp;
use File::Copy;
use MergetreeTest qw(start_node);
use PartFiles
  qw(create_twins load_twins digest digest_sql is_twin part_files no_stray_files set_merges);
use PostgreSQL::Test::Utils;
use Test::More;

srand 1;

sub flip_bit
{
	my ($path, $offset) = @_;
	open my $file, '+<:raw', $path or croak "$path: $!";
	seek $file, $offset, 0;
	read $file, my $byte, 1;
	seek $file, $offset, 0;
	print {$file} $byte ^ chr(1 << int rand 8);
	return close $file;
}

# A part file without its label and PostgreSQL's page headers.
sub payload_of
{
	my ($path) = @_;
	return join q{}, unpack 'x8192 (x24 a8168)*', slurp_file($path);
}

sub error_of
{
	my ($node, $sql) = @_;
	return ($node->psql('postgres', "\\set VERBOSITY verbose\n$sql"))[2];
}

for my $checksums (qw(--disable --enable))
{
	my $node = start_node("node$checksums",
		conf => [ 'autovacuum = off', 'allow_in_place_tablespaces = on' ]);
	my $run = sub { return $node->safe_psql('postgres', shift) };
	$run->( create_twins('t')
		  . set_merges('t', 0)
		  . load_twins('t', 1)
		  . load_twins('t', 10_001, 2000)
		  . 'CREATE UNIQUE INDEX ON t (id)');
	my ($name, $path) = split /[|]/x,
	  $run->('SELECT name, path FROM mergetree.parts WHERE path IS NOT NULL');
	my $extent = $run->('SELECT name FROM mergetree.parts WHERE path IS NULL');
	my ($file, $fork) = map { $node->data_dir . "/$_" } $path,
	  $run->("SELECT pg_relation_filepath('t')");
	$node->stop;
	run_log([ 'pg_checksums', '--no-sync', $checksums, $node->data_dir ]);
	copy($_, "$_.sound") for $file, $fork;
	my $pages = (-s $file) / 8192;

	my $damage = sub {
		$node->stop;
		copy("$_.sound", $_) for $file, $fork;
		shift->();
		return $node->start;
	};
	my @cases = (
		[
			'a bit in the data',
			$name, sub { flip_bit($file, 8192 * int($pages / 2) + 40 + int rand 8152) }
		],
		[
			'a bit in an extent',
			$extent, sub { flip_bit($fork, 8192 * 20 + 40 + int rand 8152) }
		],
		[
			'a bit in the footer',
			$name, sub { flip_bit($file, 8192 * ($pages - 1) + 40) }
		]);
	push @cases, [
		'a zeroed page',
		$name,
		sub {
			system_or_bail(
				'dd', 'if=/dev/zero',
				"of=$file", qw(bs=8192 seek=30 count=1 conv=notrunc));
		}
	  ],
	  [ 'a missing file', $name, sub { unlink $file } ],
	  [ 'a truncated file', $name, sub { truncate $file, 8192 * 40 + 100 } ]
	  if $checksums eq '--disable';

	for my $case (@cases)
	{
		my ($what, $part, $edit) = @{$case};
		$damage->($edit);
		like(
			error_of($node, 'SELECT ' . digest_sql('t')),
			qr/XX001.*part[ ]$part[ ]of[ ]table[ ]"t"/sx,
			"$what is data_corrupted in part $part");
		like($run->("SELECT * FROM mergetree.check_table('t')"),
			qr/^$part[|]/x, 'check_table finds it');
	}

	$damage->($cases[0][2]);
	like(error_of($node, "SELECT mergetree.optimize('t', final => true)"),
		qr/XX001/x, 'a merge fails');
	is($run->('SELECT count(*) FROM mergetree.parts WHERE active'),
		2, 'and replaces nothing');

	my $detach = "SELECT mergetree.detach_part('t', '$name');";
	my $salvage = payload_of($file);
	$run->("BEGIN; $detach ROLLBACK; VACUUM (INDEX_CLEANUP off) t");
	$run->("CREATE TABLESPACE other LOCATION ''");
	$run->("BEGIN; $detach ALTER TABLE t SET TABLESPACE other; COMMIT; VACUUM t");
	$run->(
		'ALTER TABLE t SET TABLESPACE pg_default; SELECT mergetree.remove_orphans()');
	($path) = part_files($node);
	$run->('DELETE FROM t_twin WHERE id <= 5000');
	is_twin($node, 't', 'with the part set aside, the rest can be read');
	is( $run->(
			'SET enable_seqscan = off; SELECT count(*) FROM t WHERE id IN (5, 10005)'),
		1,
		'by index too');
	ok( payload_of($node->data_dir . "/$path") eq $salvage,
		'its file moves with the table, as it is');
	$run->(load_twins('t', 1) . "SELECT mergetree.drop_detached_parts('t')");
	is_twin($node, 't', 'its rows can be loaded again');
	ok( $node->poll_query_until(
			'postgres', "SELECT coalesce((pg_stat_file('$path', true)).size, 0) = 0"),
		'and its file removed');

	for my $case (
		[ 'manifest', 'XX001', sub { flip_bit($fork, 8192 + 8100) } ],
		[ 'metapage', 'XX001', sub { flip_bit($fork, 24) } ],
		[ 'main fork', '58P01', sub { unlink $fork } ])
	{
		my ($what, $code, $edit) = @{$case};
		$run->(
			'DROP TABLE IF EXISTS t, t_twin;' . create_twins('t') . load_twins('t', 1));
		$fork = $node->data_dir . q{/} . $run->("SELECT pg_relation_filepath('t')");
		$node->stop;
		$edit->();
		$node->start;
		like(error_of($node, 'SELECT count(*) FROM t'),
			qr/ERROR:\s+$code/x, "a damaged $what is an error");
		like(error_of($node, 'SELECT mergetree.remove_orphans()'),
			qr/WARNING:\s+$code/x, 'that the sweep passes over');
		unlike(error_of($node, 'TRUNCATE t'), qr/ERROR/x, 'but does not block TRUNCATE')
		  if $what eq 'manifest';
		unlike(error_of($node, 'DROP TABLE t'), qr/ERROR/x, 'nor DROP');
		$run->('SELECT mergetree.remove_orphans()');
		unlink "$file.sound";
		no_stray_files($node, 'and the files are swept up', now => 1);
	}
	$node->stop;
}

done_testing();
