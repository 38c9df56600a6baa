# A restore changes OIDs and column numbers. That is no change, and the very
# first migration afterwards is classified as it is on the original.
use strict;
use warnings;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(command_ok);
use Test::More;

my $node = PgDruid::Node->create(conf => "pg_druid.worker = off\n");
$node->sql(<<~'SQL');
	CREATE TYPE reg AS ENUM ('eu', 'us');
	CREATE TABLE ev (gap int, ts timestamptz, region reg, note text, qty int CHECK (qty > 0));
	ALTER TABLE ev DROP gap;
	CREATE FUNCTION twice(int) RETURNS int RETURN $1 * 2;
	CREATE TABLE base (gap int, ts timestamptz, n int);
	ALTER TABLE base DROP gap;
	CREATE VIEW v AS SELECT ts, twice(n) FROM base;
	CREATE TABLE held (gap int, ts timestamptz, cents int, kind int);
	ALTER TABLE held DROP gap;
	SELECT druid_evolve(druid_pin(name::regclass)) FROM unnest('{ev,v,held}'::text[]) name;
	ALTER TABLE held ALTER cents TYPE int USING cents * 100, ALTER kind TYPE text;
	SQL

my $drift = 'SELECT name, column_name, change, class FROM druid_drift() ORDER BY 1, 2, 3';
my $recorded = 'SELECT count(*) FROM druid.changes';
my ($drift_before, $known) = map { $node->sql($_) } $drift, $recorded;
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';
command_ok([ 'pg_dump', '-Fc', '-f', $dump, $node->connstr('postgres') ], 'dump');

$node->sql('CREATE DATABASE restored');
command_ok([ qw(pg_restore --exit-on-error -j 2 -d), $node->connstr('restored'), $dump ],
	'restore');
is($node->sql($drift, 'restored'), $drift_before, 'the drift is what it was');
is($node->sql($recorded, 'restored'), $known, 'the restore itself is no change');

for my $case (
	[ 'ALTER TABLE ev RENAME note TO memo', 'compatible memo renamed' ],
	[ 'ALTER TABLE ev ALTER qty TYPE int USING qty * 100', 'breaking qty values rewritten' ],
	[ 'ALTER TABLE ev DROP note, ADD note text', 'breaking note replaced' ],
	[ q{ALTER TYPE reg RENAME VALUE 'eu' TO 'emea'}, 'breaking region values rewritten' ],
	[ 'CREATE OR REPLACE FUNCTION twice(int) RETURNS int RETURN $1', 'breaking values rewritten' ],
	[ 'DROP TABLE ev; CREATE TABLE ev (ts timestamptz, region reg, note text, qty int)',
		'breaking source replaced' ],
	[ 'ALTER TABLE held ALTER kind TYPE int USING kind::int; ALTER TABLE held ADD a int',
		'additive a added' ],
	[ 'ALTER TYPE reg RENAME TO area', '' ],
	[ 'CREATE INDEX ON ev (ts); ALTER TABLE base ADD extra int', '' ])
{
	my ($migration, $expected) = @$case;

	$node->sql('CREATE DATABASE fresh TEMPLATE restored');
	$node->sql("BEGIN; $migration; COMMIT", 'fresh');
	is($node->sql(<<~"SQL", 'fresh'), $expected, $migration);
		SELECT concat_ws(' ', class, column_name, change) FROM druid.changes ORDER BY id OFFSET $known
		SQL
	is( $node->sql(q{SELECT change FROM druid_drift('held') WHERE column_name = 'cents'}, 'fresh'),
		'values rewritten',
		'a rewrite from before the dump is remembered');
	$node->sql('DROP DATABASE fresh');
}

done_testing;
