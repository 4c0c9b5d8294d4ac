# docs/prometheus/ under the real exporter, and its alerts under promtool.
use strict;
use warnings;

use HTTP::Tiny;
use IPC::Run;
use MergetreeTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);
use Cwd qw(abs_path);

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE ROLE exporter LOGIN IN ROLE pg_monitor;
	CREATE TABLE healthy (k int) USING mergetree;
	INSERT INTO healthy VALUES (1);
	CREATE TABLE crowded (k int) USING mergetree WITH (parts_to_delay_insert = 2,
		parts_to_throw_insert = 3, max_parts_in_total = 3, max_delay_to_insert = 1);
	SELECT mergetree.stop_merges('crowded')});

my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
local $ENV{DATA_SOURCE_NAME} = sprintf 'host=%s port=%d dbname=postgres user=exporter',
  $node->host, $node->port;
my $exporter = IPC::Run::start(
	[
		'prometheus-postgres-exporter',
		"--web.listen-address=$address",
		'--extend.query-path=docs/prometheus/queries.yaml'
	]);

END
{
	local $? = $?;
	$exporter->kill_kill if $exporter;
}

# Each mergetree series with its value.
sub scrape
{
	my $client = HTTP::Tiny->new(no_proxy => ['127.0.0.1']);
	for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
	{
		my $response = $client->get("http://$address/metrics");
		return $response->{content} =~ /^(mergetree_\S+) (\S+)$/gm
		  if $response->{success};
		sleep 0.1;
	}
	return BAIL_OUT('the exporter does not answer');
}

sub value_of
{
	my ($series, $metric, $table) = @_;
	my ($name) = grep { /^mergetree_table_$metric\{.*"$table"/ } keys %{$series};
	return $series->{$name};
}

my %before = scrape();
$node->psql('postgres', 'INSERT INTO crowded VALUES (1)') for 1 .. 4;
my %after = scrape();
is(value_of(\%after, 'max_parts_in_partition', 'crowded'), 3, 'parts are exported');
is(value_of(\%after, 'rejected_inserts_total', 'crowded'), 1, 'and refusals');

# The two scrapes, replayed for two hours.  Failures and held space are made up.
my %made_up = (merge_failures => 4, retired_bytes => 2e9);
my $rules = abs_path('docs/prometheus/alerts.yaml');
my $test = "rule_files: [$rules]\ntests:\n- interval: 1m\n  input_series:\n";
for my $name (sort keys %after)
{
	my ($metric) = $name =~ /^mergetree_table_(\w+)\{.*"crowded"/;
	my $value = $made_up{ $metric // q{} } // $after{$name};
	$test .= sprintf "  - {series: '%s', values: '%d %d+0x120'}\n", $name,
	  $before{$name},
	  $value;
}
$test .= "  promql_expr_test:\n";
for my $alert (slurp_file($rules) =~ /alert: (\w+)/g)
{
	my $time = $alert eq 'MergetreeInsertsRefused' ? '2m' : '90m';
	$test .= <<"YAML";
  - expr: count by (alertname, table_name) (ALERTS{alertname="$alert", alertstate="firing"})
    eval_time: $time
    exp_samples: [{labels: '{alertname="$alert", table_name="crowded"}', value: 1}]
YAML
}
my $file = PostgreSQL::Test::Utils::tempdir() . '/alerts_test.yaml';
append_to_file($file, $test);
command_ok([ 'promtool', 'test', 'rules', $file ],
	'each alert fires for the crowded table, and none for the healthy one');

done_testing();
