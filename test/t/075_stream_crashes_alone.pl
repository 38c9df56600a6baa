# DDL under 200 inserts a second, while the Overlord or Kafka Connect is killed.
use strict;
use warnings;
use PgDruid::Stream;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(init => { allows_streaming => 'logical' });
my $s = PgDruid::Stream->create($node, 'crashes');
my $name = $s->name;

sub is_exact
{
	my ($label) = @_;
	$s->more_rows(100);
	$s->ready;
	$s->more_rows(100);
	$s->stop_writing;
	return $s->agrees($label,
		'SELECT area, browser, count(*), sum(qty), max(extract(year FROM at))::int FROM THIS GROUP BY 1, 2',
		'SELECT region, browser, SUM(n), SUM(qty), MAX(EXTRACT(YEAR FROM __time)) FROM THIS GROUP BY 1, 2');
}

PgDruid::Kafka::capture($node, $name, [$name]);
$s->start_writing;
$s->start("$name.public.$name", <<~'SQL');
	format => 'debezium', refresh => '0', query_granularity => 'minute',
	metrics => '[{"type":"count","name":"n"},{"type":"longSum","name":"qty","fieldName":"qty"}]'
	SQL
$s->ready;

$druid->stop('overlord');
$s->sql('BEGIN; ALTER TABLE THIS ADD browser text, ALTER at TYPE timestamp(6); ALTER TABLE THIS RENAME region TO area; COMMIT');
$s->more_rows(200);
$druid->start;
is_exact('changes while the Overlord is down');

# Connect stores no offset for the rows that follow, and so sends them again.
PgDruid::Kafka::flush_offsets($name);
$s->start_writing;
$s->more_rows(400);
$s->stop_writing;
$s->agrees('the stream is level', 'SELECT count(*) FROM THIS', 'SELECT SUM(n) FROM THIS');
PgDruid::Kafka::kill_connect();
PgDruid::Kafka::start_connect();
my $rows = $s->sql('SELECT count(*) FROM THIS');
ok(poll('duplicates', sub { $druid->value("SELECT SUM(n) FROM $name") > $rows }), 'a killed Connect doubles rows');
$s->sql("SELECT druid_alter('THIS', refresh => '2 s')");
$s->start_writing;
is_exact('and a refresh mends them');

$s->start_writing;
PgDruid::Kafka::kill_connect();
$s->sql("BEGIN; ALTER TABLE THIS ALTER qty TYPE int USING qty * 100; SELECT druid_evolve('THIS'); COMMIT");
PgDruid::Kafka::start_connect();
is_exact('a breaking change while Connect is down');
is($s->status('datasource'), "${name}_v2", 'makes a new version');

$node->restart;
$s->sql("SELECT druid_pause('THIS')");
ok(poll('the pause', sub { eval { $s->supervisor(GET => '_v2')->{suspended} } }), 'a pause suspends it after a restart too');

done_testing;
