# Many clients share two backends, which change hands after every transaction.
use strict;
use warnings;

use IPC::Run;
use MergetreeTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $node = start_node('pooled');
my $user = $node->safe_psql('postgres', 'SELECT current_user');
$node->safe_psql(
	'postgres', q{
	CREATE TABLE ledger (account int, amount int) USING mergetree WITH (order_by = 'account');
	CREATE TABLE balances (account int PRIMARY KEY, balance bigint) USING mergetree;
	INSERT INTO balances SELECT g, 0 FROM generate_series(1, 50) g});

my $directory = PostgreSQL::Test::Utils::tempdir_short();
my ($host, $port) = ($node->host, $node->port);
append_to_file("$directory/users", qq{"$user" ""\n});
append_to_file("$directory/pgbouncer.ini", <<"END");
[databases]
postgres = host=$host port=$port
[pgbouncer]
unix_socket_dir = $directory
listen_port = 6432
auth_type = trust
auth_file = $directory/users
pool_mode = transaction
default_pool_size = 2
END
append_to_file("$directory/script", <<'END');
\set account random(1, 50)
\set amount random(1, 100)
BEGIN;
INSERT INTO ledger VALUES (:account, :amount);
UPDATE balances SET balance = balance + :amount WHERE account = :account;
COMMIT;
SELECT 1 / ((SELECT sum(amount) FROM ledger) = (SELECT sum(balance) FROM balances))::int;
END

my $pooler = IPC::Run::start([ '/usr/sbin/pgbouncer', "$directory/pgbouncer.ini" ],
	'>&', 'tmp_check/log/pgbouncer.log');

END
{
	local $? = 0;
	$pooler->kill_kill if $pooler;
}

for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
{
	last if -S "$directory/.s.PGSQL.6432";
	sleep 0.1;
}

for my $protocol (qw(simple extended))
{
	command_like(
		[
			qw(pgbench -n -c12 -t50 -p6432), "-h$directory",
			"-M$protocol", "-f$directory/script",
			'postgres'
		],
		qr{processed: 600/600},
		"every reader finds the books balanced, by the $protocol protocol");
}
is($node->safe_psql('postgres', 'SELECT count(*) FROM ledger'), 1200, 'no row is lost');

done_testing();
