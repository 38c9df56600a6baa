# A producer's own records, early or late, with a table that is only their catalog.
use strict;
use warnings;
use PgDruid::Stream;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create;
my $s = PgDruid::Stream->new($node, $druid->unique_name('catalog'));
my $name = $s->name;

# What has been produced is kept beside the table, to compare Druid with.
$s->sql('CREATE TABLE THIS (at timestamptz, region text, code int); CREATE TABLE sent (record jsonb)');

sub send_records
{
	my (@records) = @_;
	$node->sql("INSERT INTO sent VALUES ('$_')") for @records;
	return PgDruid::Kafka::produce($name, @records);
}

sub has_all
{
	my ($label, $postgres, $in_druid) = @_;
	return $s->agrees($label,
		"SELECT extract(epoch FROM (record ->> 'at')::timestamptz)::int8 * 1000, $postgres FROM sent",
		"SELECT TIMESTAMP_TO_MILLIS(__time), $in_druid FROM THIS");
}

send_records('{"at": "2024-01-10T10:00:00Z", "region": "eu", "code": 1}');
$s->start($name, "refresh => '1 s'");
$s->ready;
send_records('{"at": "2024-02-10 12:00:00+02", "region": "us", "code": "2", "product": 17, "browser": "a", "plain": "x"}');
has_all('fields are taken before their DDL, and older rows read null',
	"(record ->> 'code')::int, record -> 'product', record -> 'browser'", 'code, product, browser');

$s->sql('ALTER TABLE THIS RENAME region TO area; ALTER TABLE THIS ADD browser text');
$s->ready;
$s->wait_for("SELECT discovered ->> 'product' FROM druid.supervisor", 'LONG');
send_records(
	'{"at": "2024-02-10T11:00:00Z", "region": "old", "browser": "b"}',
	'{"at": "2024-02-10T12:00:00Z", "area": "new", "product": "sku-9"}');
has_all('old and new names both load', "coalesce(record -> 'area', record -> 'region'), record -> 'browser'", 'region, browser');
$s->wait_for("SELECT count(*) FROM druid.alerts WHERE kind = 'discovery'", 1);
like($s->sql("SELECT message FROM druid.alerts WHERE kind = 'discovery'"), qr/"product" .* was LONG/, 'a discovered field that changes type is reported');

$s->wait_for("SELECT count(*) FROM druid.batches WHERE state = 'streamed'", 2);
is($s->tasks('index_parallel'), 0, 'an empty table erases nothing');

# So that what follows finds these rows published.
$s->sql("SELECT druid_pause('THIS')");
poll('the pause', sub { $s->tasks('index_kafka', 'RUNNING') == 0 });
ok($s->supervisor('GET')->{suspended}, 'a pause suspends the supervisor');
$s->sql("SELECT druid_resume('THIS')");
$s->ready;

send_records('{"at": "2024-01-10T13:00:00Z", "area": "early", "code": "x7"}');
$s->wait_for("SELECT state FROM druid.status", 'failed');
like($s->error("SELECT druid_wait('THIS')"), qr/stopped at a record: a record's "code" cannot be read as integer/,
	'a producer that retypes early stops the stream, which is not ready');

$s->sql("BEGIN; ALTER TABLE THIS ALTER code TYPE text; SELECT druid_evolve('THIS'); COMMIT");
$s->ready;
is($s->status('datasource'), "${name}_v2", 'the next version takes over');
has_all('it has the old rows once, and the record that waited', "record ->> 'code'", 'code');
has_all('with the fields that were discovered', "record ->> 'product'", 'CAST(product AS VARCHAR)');
is($s->sql(q{SELECT count(*) FROM druid.alerts WHERE message ~ '"plain"'}), 0, 'a field that keeps its type is never reported');

done_testing;
