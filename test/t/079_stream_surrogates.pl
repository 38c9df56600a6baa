# Half of a surrogate pair in a streamed document fails no task: Druid would quote
# it in an error that the Overlord cannot read.
use strict;
use warnings;
use PgDruid::Stream;
use PgDruid::Test;
use PgDruid::Values qw(scan);
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(init => { allows_streaming => 'logical' });
my $json = JSON::PP->new->ascii->canonical->allow_nonref;
my %streams = map { $_ => PgDruid::Stream->new($node, $druid->unique_name("halves_$_")) } qw(debezium json);
my $arguments = q{time_column => 'at', refresh => '0', paths => '{"a": {"column": "doc", "type": "json"}}'};

for my $s (values %streams)
{
	$s->sql(q{CREATE TABLE THIS AS SELECT timestamptz '2024-01-01Z' AS at, 0 AS n, '{"a": {"b": 1}}'::json AS doc});
}
my $name = $streams{debezium}->name;
PgDruid::Kafka::capture($node, $name, [$name]);
$streams{debezium}->start("$name.public.$name", "format => 'debezium', $arguments");
$streams{json}->start($streams{json}->name, $arguments);
for my $s (values %streams)
{
	$s->ready;
	$s->sql(<<~'SQL');
		INSERT INTO THIS VALUES ('2024-01-02Z', 1, '{"a": {"b": "half\ud83d"}}'), ('2024-01-02Z', 2, '{"a": {"\uDE00": 1}}'),
			('2024-01-02Z', 3, '{"a": {"\ud83d\ude00": "\\ud83d"}}')
		SQL
}
PgDruid::Kafka::produce($streams{json}->name, $streams{json}->sql('SELECT to_json(t) FROM THIS t WHERE n > 0'));

my $whole = '{"a":{"\ud83d\ude00":"\\\\ud83d"}}';
my %expected = (debezium => "null null $whole", json => qq({"a":{"b":"half?"}} {"a":{"?":1}} $whole));
for my $format (sort keys %streams)
{
	my $s = $streams{$format};

	$s->agrees("$format: each row arrives", 'SELECT count(*) FROM THIS', 'SELECT count(*) FROM THIS');
	$s->sql("SELECT druid_pause('THIS')");
	poll('the handoff', sub { $s->tasks('index_kafka', 'RUNNING') == 0 });
	is(scalar $s->tasks('index_kafka', 'FAILED'), 0, "$format: no task fails as it stores them");

	my (undef, @rows) = sort { $a->{n} <=> $b->{n} } scan($s->name);
	is(join(' ', map { $json->encode($_->{doc}) } @rows), $expected{$format}, "$format: only the halves are changed");
}

done_testing;
