# Lets a test slow down or break background merges, through a table's ttl expression.
package MergeGate;

use strict;
use warnings;

use Exporter 'import';

our @EXPORT_OK = qw(install_gate slow_merges fail_merges release_merges);

# Defines gate(n), a time that never comes, for use as ttl = 'gate(n)'. In a worker it
# sleeps or fails for the rows whose n a test has named.
sub install_gate
{
	my ($node, $database) = @_;
	$node->safe_psql(
		$database, q{
		CREATE SEQUENCE slow_row MINVALUE -1 START -1;
		CREATE SEQUENCE failing_row MINVALUE -1 START -1;
		CREATE FUNCTION act(n int) RETURNS void LANGUAGE plpgsql AS $$
		BEGIN
			IF n = (SELECT last_value FROM public.failing_row) THEN
				RAISE 'the gate is shut';
			ELSIF n = (SELECT last_value FROM public.slow_row) THEN
				PERFORM pg_sleep(0.02);
			END IF;
		END $$;
		CREATE FUNCTION gate(n int) RETURNS timestamptz LANGUAGE plpgsql IMMUTABLE AS $$
		BEGIN
			IF n > 0 AND current_setting('application_name') = '' THEN
				PERFORM public.act(n);
			END IF;
			RETURN 'infinity';
		END $$});
	return;
}

# Sequences, because no snapshot delays a change to them.
sub slow_merges
{
	my ($node, $n, $database) = @_;
	return $node->safe_psql($database // 'postgres', "SELECT setval('slow_row', $n)");
}

sub fail_merges
{
	my ($node, $n) = @_;
	return $node->safe_psql('postgres', "SELECT setval('failing_row', $n)");
}

sub release_merges
{
	my ($node) = @_;
	return $node->safe_psql('postgres',
		q{SELECT setval('slow_row', -1), setval('failing_row', -1)});
}

1;
