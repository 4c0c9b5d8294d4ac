#!/usr/bin/perl
# judge.pl SUITE RESULTS: compares the outputs of one of PostgreSQL's suites with its
# expected files, statement by statement, and prints each difference that is neither
# a plan, nor the order of unordered rows, nor listed in known.txt.
use strict;
use warnings;

use Carp;
use File::Basename;
use List::Util qw(first min);

my ($suite, $results) = @ARGV;

sub read_lines
{
	my ($path) = @_;
	open my $file, '<', $path or croak "$path: $!";
	chomp(my @lines = <$file>);
	close $file or croak "$path: $!";
	return @lines;
}

# known.txt has headings in brackets, each followed by lines of "test: pattern".
sub read_known
{
	my ($kind, %known);
	for (read_lines(dirname(__FILE__) . '/known.txt'))
	{
		if (/^\[(.+)\]$/x) { $kind = $1 }
		elsif (/^([\w-]+):[ ](.+)$/x)
		{
			my ($test, $pattern) = ($1, $2);
			$pattern = join '.*', map { quotemeta } split /[ ]*[.]{3}[ ]*/x, $pattern;
			push @{ $known{$test} }, { kind => $kind, pattern => qr/$pattern/ix };
		}
	}
	return \%known;
}

# psql echoes its input, so each run of other lines is the output of the statement
# before it. Returns those, by the number of the statement's last line.
sub split_regress
{
	my ($input, $output) = @_;
	my ($next, $start, %answers) = (0, 0);
	for my $line (@{$output})
	{
		$next++ while $next < @{$input} && $input->[$next] eq q{};

		# The data of COPY, and whatever ran with ECHO off, is not echoed.
		my $reach = $line =~ /^(?:--[ ]|\\|[a-z]{4,}[ ])/ix ? $#{$input} : $next;
		$reach = $#{$input}
		  if $next > 0
		  && $line ne q{}
		  && $line !~ /^[ ]/x
		  && $input->[ $next - 1 ] =~ /stdin/ix;
		my $echo = first { $input->[$_] eq $line } $next .. min($reach, $#{$input});
		if (defined $echo) { $next = $echo + 1 }
		else { push @{ $answers{ $next - 1 } }, $line }
	}
	return \%answers;
}

sub regress_statement
{
	my ($input, $end) = @_;
	$end-- while $end > 0 && $input->[$end] eq q{};
	my $start = $end;
	$start-- while $start > 0 && $input->[ $start - 1 ] !~ /;\s*(?:--.*)?$|^\\|^$/x;

	# A function's body holds semicolons of its own.
	my $quotes = sub { scalar(() = "@{$input}[ $start .. $end ]" =~ /[\$]\w*[\$]/gx) };
	$start-- while $start > 0 && $quotes->() % 2 == 1;
	return join q{ }, grep { !/^\s*--/x } @{$input}[ $start .. $end ];
}

# An isolation test's answers are those of each step of each permutation.
sub split_isolation
{
	my ($output) = @_;
	my ($permutation, $step, $name, %answers, %statements) = (0, 0, q{});
	for my $line (@{$output})
	{
		if ($line =~ /^starting[ ]permutation:[ ](.*)/x)
		{
			($permutation, $step, $name) = ($permutation + 1, 0, $1);
		}
		$step++ if $line =~ /^step[ ]/x;
		my $place = $permutation * 1000 + $step;
		$statements{$place} //= "$line in $name";
		push @{ $answers{$place} }, $line;
	}
	return (\%answers, \%statements);
}

# Whether the statement itself, and not only a window or a subquery, has ORDER BY.
sub is_ordered
{
	my ($statement) = @_;
	$statement =~ s/^\s*copy\s*[(](.*)[)]\s*to\b.*/$1/ix;
	1 while $statement =~ s/[(][^()]*[)]//gx;
	return $statement =~ /\border\s+by\b/ix;
}

sub without_plans
{
	my @lines = @_;
	return join("\n", @lines) =~ s/^[ ]*QUERY[ ]PLAN.*?^[(]\d+[ ]rows?[)]$//grmsx;
}

sub is_plan
{
	my ($statement, @answers) = @_;
	return $statement =~
	  /^\s*explain\b|\b(?:explain_\w+|\w+_explain)[(]|:[ ]explain\b/ix
	  && !grep { /^ERROR:/x } @answers;
}

# The primary key becomes an option, which \d+ shows.
sub without_options
{
	my @lines = @_;
	return grep { $_ ne 'Options: ' }
	  map { s/^Options:[ ]\Korder_by=[^=]*?(?:,[ ](?=\w+=)|$)//rx } @lines;
}

sub classify
{
	my ($statement, $expected, $actual, $known) = @_;
	return 'same' if "@{$expected}" eq "@{$actual}";
	return 'plan' if is_plan($statement, @{$expected}, @{$actual});
	return 'plan' if without_plans(@{$expected}) eq without_plans(@{$actual});
	return 'sort key shown' if "@{$expected}" eq join q{ }, without_options(@{$actual});
	return 'row order'
	  if !is_ordered($statement) && join("\n", sort @{$expected}) eq join "\n",
	  sort @{$actual};
	my $entry = first { $statement =~ $_->{pattern} } @{$known};
	return $entry ? $entry->{kind} : 'UNEXPLAINED';
}

sub side
{
	my ($mark, $lines, $others) = @_;
	my %common = map { $_ => 1 } @{$others};
	my @own = grep { !$common{$_} } @{$lines};
	@own = @{$lines} unless @own;
	return map { "  $mark " . substr($_, 0, 200) . "\n" } @own[ 0 .. min($#own, 5) ];
}

# Returns the number of statements of each kind, and a report of the unexplained ones.
sub compare
{
	my ($test, $expected_file, $known) = @_;
	my @outputs = map { [ read_lines($_) ] } $expected_file, "$results/$test.out";
	my ($expected, $actual, $statement_at, %counts, @report);
	if (-f "$suite/sql/$test.sql")
	{
		my @input = read_lines("$suite/sql/$test.sql");
		($expected, $actual) = map { split_regress(\@input, $_) } @outputs;
		$statement_at = sub { regress_statement(\@input, shift) };
	}
	else
	{
		($expected, my $statements) = split_isolation($outputs[0]);
		($actual, my $others) = split_isolation($outputs[1]);
		$statement_at = sub { my $at = shift; $statements->{$at} // $others->{$at} };
	}

	my %places = (%{$expected}, %{$actual});
	for my $place (sort { $a <=> $b } keys %places)
	{
		my @answers = map { $_->{$place} // [] } $expected, $actual;
		my $statement = $statement_at->($place) =~ s/\s+/ /grx;
		my $kind = classify($statement, @answers, $known);
		$counts{$kind}++;
		push @report, "$test: " . substr($statement, 0, 300) . "\n",
		  side(q{-}, @answers), side(q{+}, reverse @answers)
		  if $kind eq 'UNEXPLAINED';
	}
	return {
		counts => \%counts,
		report => \@report,
		unexplained => $counts{UNEXPLAINED} // 0
	};
}

my $known = read_known();
my @tests = map { basename($_, '.out') } glob "$results/*.out";
croak "no results in $results" unless @tests;
my %totals;
for my $test (@tests)
{
	# A test may have several expected files; the closest one counts.
	my ($best) = sort { $a->{unexplained} <=> $b->{unexplained} }
	  map { compare($test, $_, $known->{$test} // []) }
	  grep { -f } map { "$suite/expected/$test$_.out" } q{}, map { "_$_" } 0 .. 9;
	print @{ $best->{report} };
	$totals{$_} += $best->{counts}{$_} for keys %{ $best->{counts} };
}
printf "%s: %d tests; answers:\n", basename($suite), scalar @tests;
printf "%8d %s\n", $totals{$_}, $_
  for sort { $totals{$b} <=> $totals{$a} } keys %totals;
exit($totals{UNEXPLAINED} ? 1 : 0);
