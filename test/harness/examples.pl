# examples.pl PAGE: runs a Markdown page's SQL blocks, in order and in one session.
#
# A block under <!-- fails: TEXT --> must raise an error that contains TEXT.
# One under <!-- run by FILE --> needs more than one server, and is left to that test.
use strict;
use warnings;

use MergetreeTest qw(new_node sql_examples);
use PostgreSQL::Test::Utils;
use Test::More;

my ($page) = @ARGV;
my @examples;
for my $example (sql_examples($page))
{
	if ($example->{note} =~ /^run by (\S+)/)
	{
		my $test = $1;
		like(slurp_file($test), qr/\Q$page\E/,
			"$page:$example->{line} is left to $test");
	}
	else
	{
		push @examples, $example;
	}
}

my $node = new_node('examples',
	conf =>
	  [ 'wal_level = logical', 'max_wal_senders = 4', 'max_replication_slots = 4' ]);
$node->start;
$node->safe_psql('postgres', 'CREATE EXTENSION mergetree')
  unless grep { $_->{sql} =~ /CREATE EXTENSION mergetree/ } @examples;

# A block may omit its last semicolon, but after COPY's data psql stops at a spare one.
$_->{sql} .= ";\n" for grep { $_->{sql} !~ /^\\[.]\n\z/m } @examples;

my $end = '-- end of example --';
my (undef, undef, $stderr) = $node->psql(
	'postgres',
	join(q{}, map { "$_->{sql}\\warn '$end'\n" } @examples),
	on_error_stop => 0);
my @messages = split /\Q$end\E/, $stderr, -1;
pop @messages;

for my $example (@examples)
{
	my $name = "$page:$example->{line}";
	my $messages = shift @messages // 'ERROR: the session ended';
	if ($example->{note} =~ /^fails: (.+)/)
	{
		my $text = $1;
		like($messages, qr/ERROR:.*\Q$text\E/s, "$name fails");
	}
	else
	{
		unlike($messages, qr/\b(?:ERROR|FATAL|error):|invalid command/, "$name runs");
	}
}

done_testing();
