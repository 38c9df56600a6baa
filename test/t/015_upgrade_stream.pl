# From release 0.1 in place: a restart on the new library, a while in which users
# carry on, and ALTER EXTENSION UPDATE.
use strict;
use warnings;
use PgDruid::Test;
use PgDruid::Upgrade;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $db = PgDruid::Upgrade->create(debezium => 1);
my $node = $db->node;

$db->pin($_) for qw(changedvalues changednames);
$db->pin(changedstrict => q{on_breaking => 'reject'});
$db->call($_ => qw(changedvalues changednames changedstrict)) for qw(evolve wait);
$db->build;

# The worker is on again from the restart.
my $requests = $db->requests;
$db->sql('ALTER SYSTEM RESET pg_druid.worker');
$node->upgrade;
$db->release_read;
$db->has_same_views('before the update');

my @calls = split /\n/, $db->sql(<<~'SQL');
	SELECT format('SELECT %s(%s)', proname, string_agg(
		CASE type WHEN 'regclass'::regtype THEN $$'lost'$$ WHEN 'text'::regtype THEN $$'{kept}'$$
		          WHEN 'jsonb'::regtype THEN $$'{}'$$ WHEN 'int8'::regtype THEN '1' END,
		', ' ORDER BY place) FILTER (WHERE place <= pronargs - pronargdefaults))
	FROM pg_proc, unnest(proargtypes::oid[]) WITH ORDINALITY AS a (type, place)
	WHERE proname ~ '^druid_' GROUP BY proname ORDER BY 1
	SQL
is(scalar @calls, 17, "each of 0.1's functions is called");
like($db->error($_), qr/ERROR:  55000: .*^HINT: [^\n]*ALTER EXTENSION pg_druid UPDATE/ms, "$_ asks for the update")
  for @calls, q{CALL druid.wait('{kept}')};

$db->sql(<<~'SQL');
	ALTER TABLE {changedvalues} ALTER n TYPE int USING n * 100;
	ALTER TABLE {changednames} RENAME n TO qty;
	ALTER TABLE {changednames} ADD browser text DEFAULT 'unknown';
	INSERT INTO {changednames} VALUES ('2024-01-13', 1, 'new');
	UPDATE {changednames} SET qty = 2 WHERE qty = 121;
	CREATE TABLE bystander AS SELECT 1 AS n;
	DROP TABLE bystander;
	SQL
like($db->error('ALTER TABLE {changedstrict} ALTER n TYPE text'), qr/ERROR:  2BP01: /, 'reject still rejects');
like($db->error('ALTER TABLE {changedstrict} ALTER n TYPE int USING n * 100'), qr/ERROR:  2BP01: /, 'a rewrite too');

$db->sql('BEGIN; ALTER EXTENSION pg_druid UPDATE; ROLLBACK');
like($db->error('SELECT druid_drift()'), qr/ERROR:  55000: /, 'an update that is rolled back is none');

$db->has_same_views('after DDL on other contracts');
poll('the worker to give up', sub { slurp_file($node->logfile) =~ /\[\d+\] WARNING: .* has pg_druid 0\.1 installed/ });
$db->wait_for(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pg_druid worker'}, 0);
is($db->requests, $requests, 'nothing is sent before the update');
$db->sql('ALTER EXTENSION pg_druid UPDATE');
poll('the worker to start by itself', sub { $db->requests > $requests });
$db->has_same_drift('after the update');

$db->finishes_and_reloads_nothing;

is( $db->sql(q{SELECT column_name, change, class FROM druid_drift('{changedvalues}')}),
	'n|values rewritten|breaking', 'a rewrite before the update is not missed');
is($db->status(changedvalues => 'state'), 'quarantined', 'and is quarantined');
$db->agrees(changedvalues => 'sum(n) / 100 FROM {changedvalues}', 'SUM(n) FROM THIS', 'so Druid has the old values');
$db->call(wait => qw(changednames changedstrict));
$db->agrees(changednames => 'qty, browser FROM {changednames}', 'n, browser FROM THIS',
	'a rename, a new column and changed rows flow through');
is($db->status(changednames => 'version'), 1, 'into the same version');

$db->carries_on;

done_testing;
