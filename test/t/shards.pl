# The shards and the read replica of docs/scaling.md, on real servers.
use strict;
use warnings;

use MergetreeTest qw(new_node same_rows sql_examples);
use Test::More;

my @shards = map { new_node("shard$_", allows_streaming => 1) } 0, 1;
my $coordinator = new_node('coordinator');
$_->start for @shards, $coordinator;

sub address
{
	my ($node) = @_;
	return sprintf "host '%s', port '%d'", $node->host, $node->port;
}

for my $example (sql_examples('docs/scaling.md'))
{
	my $sql = $example->{sql} =~ s/host 'shard(\d)'/address($shards[$1])/ger;
	$_->safe_psql('postgres', $sql)
	  for $example->{note} =~ /each shard/ ? @shards : $coordinator;
}

$coordinator->safe_psql(
	'postgres', q{
	ALTER DATABASE postgres SET enable_partitionwise_aggregate = on;
	CREATE TABLE twin AS
	SELECT i % 100 AS site_id, timestamptz '2026-01-01' + i * interval '1 minute' AS at,
		   chr(65 + i % 7) AS country, (i % 50)::numeric AS revenue
	FROM generate_series(1, 30000) i});

my $report = 'SELECT site_id, count(*), sum(revenue) FROM events GROUP BY site_id';
my $plan = $coordinator->safe_psql('postgres', "EXPLAIN (VERBOSE) $report");
is(scalar(() = $plan =~ /Remote SQL: .*sum\(revenue\).* GROUP BY/g),
	2, 'each shard aggregates its own rows');
same_rows($coordinator, $report, $report =~ s/events/twin/r,
	'grouped by the shard key');
same_rows(
	$coordinator,
	'TABLE country_totals',
	'SELECT country, count(*), sum(revenue) FROM twin GROUP BY country',
	'grouped through views on the shards');

# A condition that cannot be sent makes postgres_fdw change each row by its ctid.
for my $table (qw(events twin))
{
	$coordinator->safe_psql(
		'postgres', qq{
		UPDATE $table SET revenue = revenue + 1 WHERE country = 'B';
		UPDATE $table SET country = 'Z' WHERE site_id = 3 AND random() < 2;
		DELETE FROM $table WHERE site_id = 4 AND revenue > 4 AND random() < 2});
}
same_rows($coordinator, 'TABLE events', 'TABLE twin', 'changes reach the shards');

$shards[0]->backup('base');
my $replica = PostgreSQL::Test::Cluster->new('replica');
$replica->init_from_backup($shards[0], 'base', has_streaming => 1);
$replica->start;
$shards[0]->safe_psql(
	'postgres', q{
	INSERT INTO events SELECT * FROM events;
	SELECT mergetree.optimize('events', final => true)});
$shards[0]->wait_for_catchup($replica);
is( $replica->safe_psql('postgres', "$report ORDER BY 1"),
	$shards[0]->safe_psql('postgres', "$report ORDER BY 1"),
	'a read replica gives the same report');

done_testing();
