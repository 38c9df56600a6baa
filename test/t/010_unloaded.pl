# A server without shared_preload_libraries, as in a team's CI. Every call here
# is a fresh session, whose first statement has to load the library.
use strict;
use warnings;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $node = PgDruid::Node->create(conf => "shared_preload_libraries = ''\n");
$node->sql(<<~'SQL');
	CREATE TYPE reg AS ENUM ('eu');
	CREATE TABLE ev (ts timestamptz, region reg, qty int, size int);
	INSERT INTO ev VALUES ('2024-01-10Z', 'eu', 2, 3);
	SELECT druid_pin('ev');
	SQL

is($node->sql(q{SELECT action, datasource, rows FROM druid_plan('ev')}),
	'start|ev|1', 'druid_plan works');
like(
	$node->error(q{SELECT druid_evolve('ev')}),
	qr/HINT: +Add pg_druid to shared_preload_libraries/,
	'druid_evolve says what to set');
is( $node->sql(<<~'SQL'), 'qty|breaking', 'a dry run sees its first statement');
	BEGIN;
	ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
	SELECT column_name, class FROM druid_drift('ev');
	ROLLBACK;
	SQL
is($node->sql('SELECT count(*) FROM druid_drift()'), 0, 'and leaves nothing');

for my $case (
	[ 'ALTER TABLE ev ALTER qty TYPE int USING qty * 100', qr/"qty" values rewritten/ ],
	[ q{ALTER TYPE reg RENAME VALUE 'eu' TO 'emea'}, qr/"region" values rewritten/ ],
	[
		'DO $$BEGIN ALTER TABLE ev ALTER size TYPE int USING -size; END$$',
		qr/"size" values rewritten/
	],
	[ 'DO $$BEGIN ALTER TABLE ev ADD a int; PERFORM 1 / 0; EXCEPTION WHEN OTHERS THEN END$$', qr/^$/ ],
	[ 'SET session_replication_role = replica; ALTER TABLE ev ADD b int', qr/"b" added/ ],
	[ 'CREATE INDEX CONCURRENTLY ev_ts ON ev (ts)', qr/^$/ ],
	[ 'DROP INDEX CONCURRENTLY ev_ts', qr/^$/ ])
{
	like($node->messages($case->[0]), $case->[1], $case->[0]);
}
is( $node->sql('SELECT statement FROM druid.changes ORDER BY id LIMIT 1'),
	'ALTER TABLE ev ALTER qty TYPE int USING qty * 100',
	'the statement is on record');

$node->sql(q{SELECT druid_alter('ev', on_breaking => 'reject')});
like($node->error('DROP TABLE ev'), qr/rejects a breaking change/, 'reject holds');

# The manual's gate, as it is written there.
my ($setup, $pin, $gate, $accept, $dry_run) = slurp_file('docs/migrations.md') =~ /^```sql\n(.*?)^```/gms;
my $in_ci = sub { return $node->sql(shift, 'ci') };

$node->sql('CREATE DATABASE ci');
$in_ci->('CREATE TABLE events_web (event_time timestamptz, session_len int, resp_bytes int)');
$in_ci->($setup . $pin);
like($in_ci->($dry_run), qr/^session_len\|breaking\|/, "the manual's dry run shows a break");
$in_ci->('ALTER TABLE events_web ADD browser text');
like($in_ci->($gate), qr/browser\|additive/, 'the gate lists a new column, and passes');
$in_ci->('ALTER TABLE events_web ALTER resp_bytes TYPE int USING resp_bytes * 8');
like($node->error($gate, 'ci'), qr/ERROR: +this migration breaks/, 'it fails on a break');
$in_ci->($accept);
is($in_ci->($gate), '', 'and passes once the migration accepts it');

done_testing;
