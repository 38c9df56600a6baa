# A prepared transaction is judged when it is prepared, and its job runs when it
# commits, also in another session and after a crash.
use strict;
use warnings;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create;
my ($added, $broken, $undone) = map { $druid->unique_name($_) } qw(added broken undone);

$node->sql(<<~"SQL") for $added, $broken, $undone;
	CREATE TABLE $_ AS
	SELECT timestamptz '2024-01-10Z' + n * interval '1 hour' AS ts, n FROM generate_series(1, 30) n;
	SELECT druid_evolve(druid_pin('$_', on_breaking => 'reject', refresh => '1 day'));
	SQL
$node->sql("SELECT druid_wait('$_')") for $added, $broken, $undone;

my $rewrite = 'ALTER n TYPE int USING n * 100';
like(
	$node->error("BEGIN; ALTER TABLE $undone $rewrite; PREPARE TRANSACTION 'refused'"),
	qr/rejects a breaking change/,
	'reject fails the PREPARE');
is($node->sql('SELECT count(*) FROM pg_prepared_xacts'), 0, 'and nothing is left prepared');

like(
	$node->messages("BEGIN; ALTER TABLE $added ADD a int DEFAULT 2; PREPARE TRANSACTION 'a'"),
	qr/additive change/, 'PREPARE announces a change');
is($node->sql('SELECT count(*) FROM druid.changes'), 0, 'which is not yet on record');
$node->sql(qq{COMMIT PREPARED 'a'; SELECT druid_wait('$added')});
my $totals = "SELECT count(*), sum(n), sum(a) FROM $added";
same_rows($node, $totals, $totals, 'COMMIT PREPARED starts the backfill');

$node->sql(<<~"SQL") for $broken, $undone;
	BEGIN;
	ALTER TABLE $_ $rewrite;
	SELECT druid_evolve('$_');
	PREPARE TRANSACTION '$_';
	SQL
$node->stop('immediate');
$node->start;

# Meanwhile the worker serves other contracts, and then has nothing to do.
$node->sql("INSERT INTO $added VALUES ('2024-01-10Z', 1, 1); SELECT druid_load('$added')");
$node->sql("SELECT druid_wait('$added')");
same_rows($node, $totals, $totals, 'prepared transactions hold up no other contract');

$node->sql("ROLLBACK PREPARED '$undone'; COMMIT PREPARED '$broken'");
$node->sql("SELECT druid_wait('$broken')");
is($node->sql("SELECT datasource FROM druid.status WHERE name = '$broken'"),
	"${broken}_v2", 'the job survives a crash');
same_rows(
	$node,
	"SELECT count(*), sum(n) FROM $broken",
	"SELECT count(*), sum(n) FROM ${broken}_v2",
	'version 2 has the new values');
is( $node->sql("SELECT state, version FROM druid.status WHERE name = '$undone'"),
	'ready|1', 'a rollback leaves the contract as it was');
is_deeply([ $druid->tasks("${undone}_v2") ], [], 'and sends nothing');

done_testing;
