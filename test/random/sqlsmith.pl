# Runs sqlsmith against mergetree tables for DURATION seconds, and looks for crashes and
# internal errors. It finds most on a server built with assertions.
use strict;
use warnings;

use IPC::Run;
use MergetreeTest qw(start_node);
use PostgreSQL::Test::Utils;
use RandomQueries qw(load_twins);
use Test::More;

my $seed = $ENV{SEED} || 1;
my $node = start_node(
	'sqlsmith',
	conf => [
		"log_line_prefix = '%e '",
		'log_min_error_statement = fatal',
		'parallel_setup_cost = 0',
		'restart_after_crash = on'
	]);

# An ordinary user, so that no random call touches files or other sessions.
load_twins($node, $seed, 100, 128);
$node->safe_psql(
	"seed_$seed", q{
	DROP SCHEMA plain CASCADE;
	DROP FUNCTION verdict, answer;
	CREATE ROLE smith LOGIN;
	GRANT USAGE ON SCHEMA columnar TO smith;
	GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA columnar, public TO smith}
);

my @command = (
	'timeout', $ENV{DURATION} || 300,
	'sqlsmith', '--exclude-catalog', "--seed=$seed",
	'--target=' . $node->connstr("seed_$seed") . ' user=smith');
IPC::Run::run(\@command, '&>', \my $output);
is($? >> 8, 124, 'sqlsmith ran until it was stopped') or diag($output);

my $log = slurp_file($node->logfile);
$node->poll_query_until('postgres', 'SELECT true');
my $statements = $node->safe_psql("seed_$seed",
	'SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()'
);
cmp_ok($statements, '>', 100, "$statements statements ran");
is_deeply([ $log =~ /^(.*(?:TRAP:|PANIC:|terminated by signal).*)$/mg ], [],
	'no crash');

# PostgreSQL's own functions raise some internal errors for random arguments.
my %internal = map { s/\d+/N/gr => 1 } $log =~ /^XX\w+ ERROR: +(.*)$/mg;
diag("internal error: $_") for sort keys %internal;
unlike($log, qr/^XX00[12] /m, 'no report of damage');
done_testing();
