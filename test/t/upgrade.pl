# pg_upgrade is stopped until prepare_upgrade() has run, and then carries everything.
# The old server is that of OLD_INSTALL, a directory with a bin/, or else this version.
use strict;
use warnings;

use File::Find;
use File::Path 'remove_tree';
use MergetreeTest qw(new_node);
use PartFiles qw(create_twins load_twins is_twin part_files no_stray_files set_merges);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my @modes = $ENV{OLD_INSTALL} ? qw(--copy --link) : qw(--link);
my $old = PostgreSQL::Test::Cluster->new('old',
	$ENV{OLD_INSTALL} ? (install_path => $ENV{OLD_INSTALL}) : ());
$old->init(extra => [qw(--locale=C --encoding=UTF8 --data-checksums)]);
$old->append_conf('postgresql.conf', "shared_preload_libraries = 'mergetree'");
$old->start;
sub run { my ($sql) = @_; return $old->safe_psql('postgres', $sql); }

my $space = PostgreSQL::Test::Utils::tempdir();
run('CREATE EXTENSION mergetree;' . join q{},
	map { create_twins($_) . set_merges($_, 0) } qw(t moved dropped));
run(load_twins($_, 1) . load_twins($_, 10_001, 2000) . load_twins($_, 20_001, 5))
  for qw(t moved dropped);
run(<<~'SQL');
	CREATE UNIQUE INDEX ON t (id);
	WITH twin AS (UPDATE t_twin SET n = -1 WHERE id % 99 = 0) UPDATE t SET n = -1 WHERE id % 99 = 0;
	SQL

# pg_upgrade can move a tablespace only to another major version.
run("CREATE TABLESPACE other LOCATION '$space'; ALTER TABLE moved SET TABLESPACE other")
  if $ENV{OLD_INSTALL};

# Options that only the old version knows would stop any upgrade, even of heap tables.
sub stop_old
{
	run('UPDATE pg_attribute SET attoptions = NULL WHERE attoptions IS NOT NULL')
	  if $ENV{OLD_INSTALL};
	return $old->stop;
}

sub upgrade
{
	my ($new, @options) = @_;
	my ($old_bin, $new_bin) = map { $_->config_data('--bindir') } $old, $new;
	return run_log(
		[
			'pg_upgrade', '--no-sync', '-d', $old->data_dir,
			'-D', $new->data_dir, '-b', $old_bin,
			'-B', $new_bin, '-s', $new->host,
			'-p', $old->port, '-P', $new->port,
			@options
		]);
}

my %new = map { $_ => new_node("new$_", extra => ['--data-checksums']) } @modes;
stop_old();
ok(!upgrade($new{'--link'}, '--check'), 'pg_upgrade --check fails with no preparation');
my $report = q{};
find({ no_chdir => 1, wanted => sub { $report .= slurp_file($_) if /[.]txt$/x } },
	$new{'--link'}->data_dir);
like($report, qr/mergetree[.]prepare_upgrade/x, 'and its report names the cure');

$old->start;
my @files = part_files($old);
run('CALL mergetree.prepare_upgrade()');
run('CALL mergetree.finish_upgrade()');
is_deeply([ part_files($old) ], \@files, 'a preparation can be undone');
run('CALL mergetree.prepare_upgrade()') for 1, 2;

run(load_twins('t', 30_001) . 'DROP TABLE dropped; VACUUM FULL t; VACUUM ANALYZE');
is_deeply([ part_files($old) ], \@files, 'while prepared, no file comes or goes');
is_twin($old, 't', 'and tables work as usual');
my $carrier =
  run("SELECT oid::regclass FROM pg_class WHERE relname LIKE 'carrier%' LIMIT 1");
like(($old->psql('postgres', "REFRESH MATERIALIZED VIEW $carrier"))[2],
	qr/finish_upgrade/x, 'a carrier cannot be given other storage');
stop_old();

for my $mode (@modes)
{
	my $new = $new{$mode};
	ok(upgrade($new, $mode eq '--link' ? $mode : ()), "pg_upgrade $mode");
	$new->start;
	is_twin($new, 'moved', 'tables are readable at once');
	$new->safe_psql('postgres', 'CALL mergetree.finish_upgrade()');
	no_stray_files($new, 'finish_upgrade() leaves the files that are in use', now => 1);
	$new->safe_psql('postgres',
		load_twins('t', 40_001) . "SELECT mergetree.optimize('t', final => true)");
	is_twin($new, $_, "$_ has its rows") for qw(t moved);
	is( $new->safe_psql(
			'postgres',
			"SELECT count(path) FROM mergetree.parts WHERE table_name = 't'::regclass AND active"
		),
		1,
		'new parts get files again');
	like(
		($new->psql('postgres', 'INSERT INTO t VALUES (99)'))[2],
		qr/duplicate[ ]key/x,
		'the index works');
	$new->stop;
	remove_tree(grep { !m{/PG_${\ $old->pg_version->major}_}x } glob "$space/*");
}

done_testing();
