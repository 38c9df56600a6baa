# What a stream does not carry: updates, and names that the table does not have yet.
use strict;
use warnings;
use PgDruid::Stream;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(init => { allows_streaming => 'logical' }, server => { overlord => $proxy->url });
my ($s, $json) = map { PgDruid::Stream->new($node, $druid->unique_name($_)) } qw(updated early);
my $name = $s->name;
my $arguments = q{refresh => '0', metrics => '[{"type":"longSum","fieldName":"qty"}]'};
my $totals = 'SELECT region, sum(qty) FROM THIS GROUP BY 1';

$_->sql('CREATE TABLE THIS (id serial PRIMARY KEY, at timestamptz, region text, qty int)') for $s, $json;
$s->sql(q{INSERT INTO THIS (at, region, qty) SELECT '2024-01-10Z', 'new', n FROM generate_series(1, 9) n});
$s->sql(q{INSERT INTO THIS (at, region, qty) VALUES ('2024-01-01Z', 'old', 1), ('2024-01-02Z', 'old', 2)});
PgDruid::Kafka::capture($node, $name, [$name]);
PgDruid::Kafka::produce($json->name, '{"at": "2024-01-10T10:00Z", "region": "eu", "qty": 1, "unknown": 1}', '{"at": "2024-01-10T10:00Z"}');
$json->start($json->name, $arguments);

my $held = $proxy->on(POST => qr{/task$}, containing => qr/$name/, hold => 'request');
$s->start("$name.public.$name", "format => 'debezium', $arguments");
$proxy->wait_for($held);
$s->sql('UPDATE THIS SET qty = qty WHERE id < 5');
$proxy->release($held);
$s->ready;
$s->agrees('rows that are updated between the cut and the read are loaded', $totals);

$json->ready;
PgDruid::Kafka::produce($json->name, '{"at": "2024-01-10T11:00Z", "area": "us", "pieces": 10}');

$s->sql(q{INSERT INTO THIS (at, region, qty) VALUES ('2024-01-11Z', 'new', 1000)});
$s->agrees('a row comes by the stream', $totals);
$s->sql(q{UPDATE THIS SET region = 'paid' WHERE qty = 1000; SELECT druid_load('THIS')});
$s->ready;
$s->agrees('an update that changes no total is repaired', $totals);
my $loads = $s->tasks('index_parallel');
$s->sql(q{INSERT INTO THIS (at, region, qty) VALUES ('2024-01-11Z', 'new', 1)});
$s->agrees('and the stream goes on', $totals);
$s->sql(q{SELECT druid_load('THIS')});
$s->ready;
is($s->tasks('index_parallel'), $loads, 'with no second repair for it');

$s->sql('UPDATE THIS SET id = -id WHERE id = 11');
poll('its record', sub { $druid->value("SELECT SUM(qty) FROM $name WHERE region = 'old'") == 5 });
$s->sql(q{SELECT druid_load('THIS')});
$s->agrees('a row that the stream doubles in an old bucket is no history', $totals);

poll('the stop', sub { $json->tasks('index_kafka', 'FAILED') });
$json->sql('BEGIN; ALTER TABLE THIS RENAME region TO area; ALTER TABLE THIS RENAME qty TO pieces; COMMIT');
$json->agrees('a producer that renames early loses no value', q{VALUES ('eu', 1), (NULL, NULL), ('us', 10)}, $totals);

# Retention has begun on the open bucket, so a new version copies it.
$s->sql(<<~'SQL');
	INSERT INTO THIS (at, region, qty) VALUES ('2024-01-11 12:00Z', 'new', 2);
	CREATE TABLE gone AS SELECT * FROM THIS WHERE at < '2024-01-11 12:00Z';
	SQL
$s->agrees('the stream is level', $totals);
$s->sql(<<~'SQL');
	DELETE FROM THIS WHERE at < '2024-01-11 12:00Z';
	ALTER TABLE THIS ALTER id TYPE bigint, ALTER region TYPE text USING upper(region);
	SQL
$s->wait_for("SELECT detail ~ 'has no task left' FROM druid.alerts WHERE kind = 'quarantine'");
$s->sql(q{INSERT INTO THIS (at, region, qty) VALUES ('2024-01-11 13:00Z', 'NEW', 4); SELECT druid_evolve('THIS')});
$s->ready;
$s->agrees('a copied bucket gets the rows of the quarantine, once',
	'SELECT sum(qty) FROM (TABLE THIS UNION ALL TABLE gone) t', 'SELECT SUM(qty) FROM THIS');

$json->sql(q{SELECT druid_alter('THIS', refresh => '1 s')});
for my $day (1, 2)
{
	$json->sql("INSERT INTO THIS (at, pieces) VALUES ('2024-02-0${day}Z', 1)");
	$json->wait_for("SELECT state FROM druid.batches WHERE contract = 'THIS' AND since = '2024-02-0${day}Z'", 'verified');
}
my $silent = "SELECT count(*) FROM druid.alerts WHERE kind = 'silent' AND closed_at IS NULL";
is($node->sql($silent), 1, 'a stream that brings none of the new rows is reported');
PgDruid::Kafka::produce($json->name, '{"at": "2024-02-03T11:00Z", "area": "us", "pieces": 10}');
$node->wait_for($silent, 0);

$json->sql(q{INSERT INTO THIS (at, pieces) VALUES ('2402-01-01Z', 100); SELECT druid_load('THIS')});
$json->agrees('a repair has the rows that are dated ahead', 'SELECT 100', q{SELECT SUM(qty) FROM THIS WHERE __time > '2400-01-01'});

$s->supervisor(POST => '_v2/suspend', {});
$s->sql(q{BEGIN; ALTER TABLE THIS ALTER region TYPE text USING lower(region); SELECT druid_evolve('THIS'); COMMIT});
$s->wait_for(q{SELECT state, version FROM druid.status WHERE name = 'THIS' AND datasource = 'THIS_v3'} =~ s/THIS_/${name}_/r, 'paused|3');
ok($s->supervisor(GET => '_v3')->{suspended}, 'what a person has suspended stays so in the next version');

done_testing;
