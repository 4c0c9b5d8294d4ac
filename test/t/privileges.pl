# Nothing shows a table or a row to a user who may not read it, and a table's
# expressions run with its owner's rights alone.
use strict;
use warnings;

use MergetreeTest qw(start_node wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
sub run { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

# What a role gets to see of a command: its output and its messages.
sub as_role
{
	my ($role, $sql) = @_;
	my (undef, $out, $error) =
	  $node->psql('postgres', $sql, extra_params => [ '-U', $role ]);
	return "$out$error";
}

run(<<~'SQL');
	CREATE ROLE owner LOGIN;
	CREATE ROLE stranger LOGIN;
	CREATE ROLE partial LOGIN;
	CREATE ROLE tenant LOGIN;
	GRANT CREATE ON SCHEMA public TO owner, tenant;
	SET ROLE owner;
	CREATE TABLE t (id int, who text, code text) USING mergetree
	  WITH (order_by = 'code, id', partition_by = 'code', bloom_filter = 'id');
	SELECT mergetree.stop_merges('t');
	INSERT INTO t SELECT i, 'other', 'secret' || i % 2 FROM generate_series(1, 20000) i;
	INSERT INTO t SELECT i, 'tenant', 'public' FROM generate_series(1, 5000) i;
	INSERT INTO t VALUES (0, 'other', 'secret2');
	DELETE FROM t WHERE id = 7;
	ANALYZE t;
	GRANT SELECT (id) ON t TO partial;
	GRANT SELECT ON t TO tenant;
	ALTER TABLE t ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON t USING (who = current_user);
	SQL

my @views = split /\n/x,
  run(
	"SELECT oid::regclass FROM pg_class WHERE has_table_privilege('stranger', oid, 'SELECT') AND relnamespace = 'mergetree'::regnamespace"
  );
cmp_ok(scalar @views, '>=', 7, 'the views are found');
my $all_views = join q{}, map { "SELECT * FROM $_;" } @views;
like(as_role('owner', $all_views), qr/secret/x, 'the owner sees partition values');
is(as_role('stranger', $all_views), q{}, 'a stranger sees nothing');
unlike(as_role($_, $all_views),
	qr/secret/x, "role $_ sees no value that it may not read")
  for qw(partial tenant);

# Each function that takes a table is called with plausible arguments.
my @calls = split /\n/x, run(<<~'SQL');
	SELECT format('SELECT * FROM %s(%s)', oid::regproc, (
	    SELECT string_agg(CASE type::regtype::text
	      WHEN 'regclass' THEN '''t''' WHEN 'text' THEN '''SELECT code FROM t''' WHEN 'boolean' THEN 'true' ELSE '1' END, ', ' ORDER BY n)
	    FROM unnest(proargtypes) WITH ORDINALITY a (type, n) WHERE n <= pronargs - pronargdefaults))
	FROM pg_proc
	WHERE pronamespace = 'mergetree'::regnamespace AND proargtypes[0] = 'regclass'::regtype
	  AND pronargs > pronargdefaults AND proname NOT LIKE '%\_size'
	SQL
cmp_ok(scalar @calls, '>=', 8, 'the functions are found');
for my $call (@calls)
{
	like(
		as_role('stranger', $call),
		qr/permission[ ]denied|must[ ]be[ ]owner|\A\|*\z/x,
		"refused or empty: $call");
	unlike(as_role($_, $call), qr/secret/x, "... and role $_ learns no value")
	  for qw(partial tenant);
}
is(run('SELECT count(*) FROM t'), 24_999, 'no call changed the table');
like(as_role('stranger', $_), qr/permission[ ]denied/x, "refused: $_")
  for 'CALL mergetree.prepare_upgrade()', 'CALL mergetree.finish_upgrade()',
  'SELECT mergetree.remove_orphans()', 'SELECT count(*) FROM t',
  'EXPLAIN SELECT max(id) FROM t';
like(
	as_role('partial', "SELECT count(*) FROM t WHERE code = 'secret1'"),
	qr/permission[ ]denied/x,
	'a filter needs the right to its column');

is(as_role('tenant', 'SELECT count(*), min(code), max(code), max(id) FROM t'),
	'4999|public|public|5000', 'aggregates obey row security');
as_role('tenant', <<~'SQL');
	CREATE FUNCTION tell(text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE STRICT COST 0.0001
	  AS $$ BEGIN IF $1 <> 'public' THEN RAISE NOTICE '%', $1; END IF; RETURN true; END $$;
	SQL
is(as_role('tenant', "SELECT count(*) FROM t WHERE $_"),
	4999, "hidden rows do not reach $_")
  for 'tell(code)', "tell(code) OR id < 0", "replace(code, 'public', '1')::int = 1";
unlike(
	as_role(
		'tenant', 'EXPLAIN (ANALYZE, VERBOSE) SELECT max(code) FROM t WHERE id > 5'),
	qr/secret/x,
	'EXPLAIN shows no hidden value');

run('REVOKE EXECUTE ON FUNCTION pg_table_size FROM PUBLIC');
like(
	as_role('stranger', "SELECT $_('t')"),
	qr/permission[ ]denied/x,
	"$_ obeys a REVOKE") for qw(pg_table_size mergetree.table_size);

is(as_role('owner', <<~'SQL'), q{}, 'a table has a key that reports who runs it');
	CREATE FUNCTION reported(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
	  BEGIN
	    IF $1 = 1 THEN RAISE LOG 'key evaluated as % by %', current_user, session_user; END IF;
	    RETURN $1;
	  END $$;
	CREATE TABLE keyed (id int) USING mergetree WITH (order_by = 'reported(id)');
	SQL
run(    'INSERT INTO keyed SELECT generate_series(1, 5000);' x 12
	  . 'INSERT INTO keyed VALUES (1);' x 200);
wait_until(
	$node,
	"SELECT max(level) > 0 FROM mergetree.parts WHERE table_name = 'keyed'::regclass",
	'workers merge it');
run("SELECT mergetree.optimize('keyed', final => true); VACUUM FULL keyed");
my %roles =
  map { $_ => 1 } slurp_file($node->logfile) =~ /LOG:\s+key[ ]evaluated[ ]as[ ](\w+)/gx;
is_deeply([ keys %roles ], ['owner'],
	'workers and superusers evaluate it as the owner');

my $odd = q{"a"", b); DROP TABLE t; --"};
run(<<~"SQL");
	CREATE TABLE "odd'; --" ($odd int, "Ts" timestamptz) USING mergetree
	  WITH (order_by = '$odd', partition_by = '$odd % 2', bloom_filter = '$odd');
	INSERT INTO "odd'; --" SELECT i, now() FROM generate_series(1, 5000) i;
	SELECT mergetree.optimize('"odd''; --"', final => true);
	SELECT * FROM mergetree.diagnose('"odd''; --"');
	CREATE DATABASE restored;
	SQL
my ($dump) =
  run_command([ 'pg_dump', '--table="odd\'; --"', $node->connstr('postgres') ]);
$node->safe_psql('restored', "CREATE EXTENSION mergetree;\n$dump");
my $options =
  qq{SELECT reloptions, (SELECT sum($odd) FROM "odd'; --") FROM pg_class WHERE relname LIKE 'odd%'};
is($node->safe_psql('restored', $options),
	run($options), 'odd identifiers stay identifiers');

done_testing();
