# Plain ALTER TABLE under 200 inserts a second, with Debezium polling every 5 ms.
use strict;
use warnings;
use PgDruid::Stream;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(init => { allows_streaming => 'logical' });
my $s = PgDruid::Stream->create($node, 'ddl');
my $name = $s->name;

# With no refresh, nothing but the change itself can mend a fault.
my $arguments = <<~'SQL';
	format => 'debezium', refresh => '0', query_granularity => 'minute',
	metrics => '[{"type":"count","name":"n"},{"type":"longSum","name":"qty","fieldName":"qty"}]'
	SQL

sub is_exact
{
	my ($label, $columns, $in_druid) = @_;
	$s->more_rows(100);
	$s->ready;
	$s->more_rows(100);
	$s->stop_writing;
	my $groups = join ', ', 1 .. 2 + $columns =~ tr/,//;
	$s->agrees(
		$label,
		"SELECT floor(extract(epoch FROM at) / 60), $columns, count(*), sum(qty) FROM THIS GROUP BY $groups",
		"SELECT TIMESTAMP_TO_MILLIS(__time) / 60000, @{[ $in_druid // $columns ]}, SUM(n), SUM(qty) FROM THIS GROUP BY $groups");
	return $s->start_writing;
}

# History, some of it from before the connector, and a transaction that spans the cut.
$s->sql("INSERT INTO THIS (at) SELECT now() - n * interval '1 hour' FROM generate_series(1, 100) n");
PgDruid::Kafka::capture($node, $name, [$name], 'value.converter.schemas.enable' => 'false');
$s->start_writing;
$s->sql("BEGIN; SAVEPOINT s; INSERT INTO THIS (at, qty) VALUES (now() - interval '2 days', 1000); PREPARE TRANSACTION 'late'");
$s->start("$name.public.$name", $arguments);
$s->wait_for("SELECT count(*) > 0 FROM druid.batches WHERE contract = 'THIS'");
$s->sql("COMMIT PREPARED 'late'; VACUUM FREEZE THIS");
is_exact('history hands over to the stream with no gap and no overlap', 'region, code');

my $loads = $s->tasks('index_parallel');
$s->sql('ALTER TABLE THIS ADD unfilled text');
is_exact('a new column that nobody writes yet', 'region, unfilled');
is($s->tasks('index_parallel'), $loads, 'needs no batch');

$s->sql('ALTER TABLE THIS ALTER at TYPE timestamp(6)');
is_exact('timestamp(3) to (6)', 'region');
is($s->tasks('index_parallel'), $loads, 'needs none either');

$s->sql('ALTER TABLE THIS ADD browser text');
is_exact('a new column that is written at once', 'browser');

# The worker comes 1,000 rows late.
$node->sql('ALTER SYSTEM SET pg_druid.worker = off; SELECT pg_reload_conf()');
$node->wait_for("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pg_druid worker'", 0);
my $before = $druid->value("SELECT SUM(n) FROM $name");
$s->sql("BEGIN; ALTER TABLE THIS RENAME region TO area; INSERT INTO THIS (at) VALUES (now() - interval '3 days'); COMMIT");
$s->more_rows(1000);
is($druid->value("SELECT COUNT(*) FROM $name WHERE region IS NULL"), 0, 'no record of an unknown shape is taken');
cmp_ok($druid->value("SELECT SUM(n) FROM $name"), '>=', $before, 'and no row vanishes');
$node->sql('ALTER SYSTEM RESET pg_druid.worker; SELECT pg_reload_conf()');
$node->wait_for('SHOW pg_druid.worker', 'on');
is_exact('a rename, with the worker held back', 'area', 'region');

$s->sql("ALTER TABLE THIS ADD tier text NOT NULL DEFAULT 'free'");
is_exact('a default is backfilled', 'tier');

my $posts = $s->posts;
$s->sql("ALTER TABLE THIS ADD c$_ int") for 1 .. 10;
is_exact('ten new columns in a row', 'c1, c5, c10');
cmp_ok($s->posts - $posts, '<', 10, 'share their restarts');

$s->sql("ALTER TABLE THIS ALTER code TYPE text USING 'x' || code");
$s->wait_for("SELECT detail ~ 'has no task left. Rows written in' FROM druid.alerts WHERE kind = 'quarantine'");
is($s->tasks('index_kafka', 'RUNNING'), 0, 'a breaking retype stops the supervisor, and the alert says when');
$s->more_rows(100);
$s->sql("SELECT druid_evolve('THIS')");
is_exact('the next version takes over', 'area, code, browser', 'region, code, browser');
is($s->status('state, datasource'), "ready|${name}_v2", 'and is ready');
ok(poll('the end of the old supervisor', sub { !eval { $s->supervisor('GET') } }), 'the old supervisor is retired');
is_deeply([ $s->failures ], [], 'no task has failed');

$s->stop_writing;
done_testing;
