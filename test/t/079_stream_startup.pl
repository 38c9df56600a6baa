# A supervisor is changed just as its tasks start.
use strict;
use warnings;
use JSON::PP;
use PgDruid::Stream;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(server => { overlord => $proxy->url });
my $s = PgDruid::Stream->create($node, 'startup');
my $name = $s->name;

sub add_rows
{
	my $rows = $s->sql('INSERT INTO THIS SELECT FROM generate_series(1, 20) RETURNING to_jsonb(THIS)');
	return PgDruid::Kafka::produce($name, split /\n/, $rows);
}

sub resume
{
	$s->wait_for('SELECT stopped_at IS NOT NULL FROM druid.supervisor');
	$s->sql("SELECT druid_resume('THIS')");
	return $s->wait_for('SELECT stopped_at IS NULL FROM druid.supervisor');
}

# Runs SQL, and returns the state of each task that the supervisor knows when a request comes.
sub states_at
{
	my ($path, $sql) = @_;
	my $held = $proxy->on(POST => $path, hold => 'request');
	$s->sql($sql);
	$proxy->wait_for($held);
	my @states = map { $druid->task($_->{id}, 'reports')->{ingestionStatsAndErrors}{payload}{ingestionState} }
	  grep { $_->{startTime} } @{ $s->supervisor(GET => '/status')->{payload}{activeTasks} };
	$proxy->release($held);
	return "@states";
}

# Pauses the contract while a GET has this answer, and counts the GETs until the suspension.
sub looks_before_suspension
{
	my ($path, $body) = @_;
	$s->ready;
	my $rule = $proxy->on(GET => $path, status => 200, body => encode_json($body));
	$s->sql("SELECT druid_pause('THIS')");
	$s->wait_for('SELECT stopped_at IS NOT NULL FROM druid.supervisor');
	$proxy->release($rule);
	resume();
	return scalar grep { ($_->{rule} // 0) == $rule } $proxy->requests;
}

add_rows();
$s->start($name, q{format => 'json', refresh => '0', dimensions => '{region}', metrics => '[{"type": "longSum", "fieldName": "qty"}]'});
$s->ready;
$s->sql("SELECT druid_pause('THIS')");
for my $round (1 .. 3)
{
	resume();
	is(states_at(qr{/suspend$}, "SELECT druid_pause('THIS')"), 'BUILD_SEGMENTS', "a suspension waits until the task reads: $round");
}
add_rows();
resume();
is(states_at(qr{/supervisor$}, 'ALTER TABLE THIS RENAME region TO area'), 'BUILD_SEGMENTS', 'and so does a new spec');

cmp_ok(looks_before_suspension(qr{/supervisor/$name/status$}, { payload => { activeTasks => [ { id => 'stuck' } ] } }),
	'>', 2, 'a task that never starts is waited for, but not for ever');
cmp_ok(looks_before_suspension(qr{/index_kafka_\w+/reports$}, { ingestionStatsAndErrors => { payload => { ingestionState => 'NOT_STARTED' } } }),
	'>', 2, 'and so is one that never reads');

$s->agrees('every row is read once', 'SELECT area, sum(qty) FROM THIS GROUP BY 1', 'SELECT region, SUM(qty) FROM THIS GROUP BY 1');
is_deeply([ $s->failures ], [], 'no task has failed');
done_testing;
