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

done_testing;
