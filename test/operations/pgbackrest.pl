# Full and incremental backups with pgBackRest, and a restore that replays the archive.
use strict;
use warnings;

use MergetreeTest qw(new_node);
use PartFiles qw(create_twins load_twins digest is_twin no_stray_files);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', allows_streaming => 1, extra => ['--data-checksums']);
my $home = $node->basedir;
append_to_file("$home/pgbackrest.conf", <<~"CONF");
	[global]
	repo1-path=$home/repository
	lock-path=$home/locks
	spool-path=$home/spool
	log-level-file=off
	compress-type=none
	start-fast=y
	repo1-retention-full=1

	[main]
	pg1-path=${\ $node->data_dir}
	pg1-socket-path=${\ $node->host}
	pg1-port=${\ $node->port}
	CONF
my @pgbackrest = ('pgbackrest', "--config=$home/pgbackrest.conf", '--stanza=main');
$node->append_conf('postgresql.conf',
	"archive_mode = on\narchive_command = '@pgbackrest archive-push %p'");
$node->start;
sub run { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

run('CREATE EXTENSION mergetree;' . create_twins('t') . load_twins('t', 1));
command_ok([ @pgbackrest, 'stanza-create' ], 'stanza-create');
for my $type (qw(full incr))
{
	command_checks_all([ @pgbackrest, 'backup', "--type=$type" ],
		0, [qr/^$/x], [qr/^$/x], "a $type backup, with no warning about any page");
	run(load_twins('t', ord($type) * 10_000)
		  . "SELECT mergetree.optimize('t', final => true); VACUUM t");
}
run(load_twins('t', 90_001, 5));
my $expected = digest($node, 't_twin');
command_ok([ @pgbackrest, 'check' ], 'the WAL is archived');
run('DROP TABLE t');
$node->stop('immediate');
unlink glob $node->data_dir . '/pg_wal/0*';

command_ok([ @pgbackrest, 'restore', '--delta' ], 'restore');
$node->start;
$node->poll_query_until('postgres', 'SELECT NOT pg_is_in_recovery()');
is(digest($node, 't'), $expected, 'every archived commit is there');
is_twin($node, 't', 'and the table is sound');
no_stray_files($node, 'no file is left over');

done_testing();
