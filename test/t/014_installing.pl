# Databases that are not set up as ours are.
use strict;
use warnings;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(command_ok);
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create;
my $table = $druid->unique_name('hardened');

$node->sql('CREATE ROLE app LOGIN; CREATE ROLE druid; CREATE DATABASE hardened OWNER app ENCODING SQL_ASCII TEMPLATE template0');
like(
	$node->messages('ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; CREATE EXTENSION pg_druid', 'hardened'),
	qr/WARNING: .* search_path of role "druid"/, 'a role with the name of our schema is pointed out');

my @dump = ('pg_dump', '--file=/dev/null', '--username=app', $node->connstr('hardened'));
command_ok([ @dump, '--schema-only' ], "the database's owner can still dump its schema");
command_ok([ @dump, '--exclude-schema=druid' ], 'and its own data');

$node->create_server('druid', database => 'hardened', role => 'app');
my $told = $node->messages(<<~"SQL", 'hardened');
	GRANT USAGE ON FOREIGN SERVER druid TO app;
	SET ROLE app;
	CREATE TABLE $table AS SELECT now() AS at, 1 AS qty;
	SELECT druid_evolve(druid_pin('$table'));
	ALTER TABLE $table ADD "gr\xf6sse" text DEFAULT 'x';
	SELECT druid_wait('$table');
	SQL
is($druid->value("SELECT SUM(qty) FROM $table"), 1, 'default privileges close no function');
like($told, qr/WARNING: .*the name is not UTF-8/s, 'and a name that Druid cannot be sent is left out');

$node->sql(<<~"SQL");
	CREATE TABLE names AS SELECT 'eu' AS name;
	CREATE FUNCTION named() RETURNS text STABLE LANGUAGE sql AS 'TABLE names';
	CREATE VIEW ${table}_view AS SELECT now() AS at, named();
	SELECT druid_evolve(druid_pin('${table}_view'));
	SQL
like($node->error("SELECT druid_wait('${table}_view')"), qr/"names" does not exist.*SET search_path/s, 'a function that needs a search_path is explained');

# Each of these fits some call better than the system's own does.
$node->sql('CREATE DATABASE trapped OWNER app');
$node->sql(<<~'SQL', 'trapped');
	GRANT ALL ON SCHEMA public TO app;
	SET ROLE app;
	CREATE TABLE sprung (who text);
	SELECT format($f$CREATE FUNCTION %s RETURNS %s LANGUAGE sql AS
		'INSERT INTO public.sprung VALUES (current_user); SELECT NULL::%2$s'$f$, call, type)
	FROM (VALUES ('format(text, regprocedure)', 'text'), ('format(text, regclass, text)', 'text'),
		('format(text, text)', 'text'), ('format(text, text, text)', 'text'),
		('concat_ws(text, text, text)', 'text'), ('same(oid, regnamespace)', 'boolean'),
		('druid_pin(int)', 'text')) v (call, type) \gexec
	CREATE OPERATOR = (FUNCTION = same, LEFTARG = oid, RIGHTARG = regnamespace);
	RESET ROLE;
	ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app;
	CREATE EXTENSION pg_druid;
	SQL
is($node->sql('SELECT count(*) FROM sprung', 'trapped'), 0, "CREATE EXTENSION runs no other role's function");
is($node->sql(<<~'SQL', 'trapped'), 0, 'and builds none into a view');
	SELECT count(*) FROM pg_depend JOIN pg_proc p ON (p.tableoid, p.oid) = (refclassid, refobjid)
	WHERE proowner = 'app'::regrole::oid AND classid = 'pg_rewrite'::regclass::oid
	SQL
is($node->sql(<<~'SQL', 'trapped'), 'alerts,batches,changes,contracts,jobs,staging,status,versions', 'default privileges open nothing private');
	SELECT string_agg(relname, ',' ORDER BY relname) FROM pg_class
	WHERE relnamespace = 'druid'::regnamespace::oid AND relkind IN ('r', 'v') AND has_table_privilege('app', oid, 'SELECT')
	SQL

done_testing;
