# The Overlord, the Indexer and the Historical are killed during a load.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create;
my $source = PgDruid::Source->new($node, 'crashes', gated => 1);

# Starts a load, and kills a role while the task reads.
sub kill_during_load
{
	my ($role, $row) = @_;
	$source->add_row($row)->hold('druid')->call('evolve')->held('druid');
	return $druid->stop($role);
}

sub tasks_so_far
{
	return join ' ', sort map { $_->{statusCode} } $druid->tasks($source->name);
}

kill_during_load('overlord', 100);
like(
	$source->until_status('error IS NOT NULL')->status('error'),
	qr/the Overlord at/,
	'the job says that the Overlord is down');
$druid->start;

# This spares the rest of the pause between two attempts.
$node->sql('ALTER SERVER druid VERSION NULL');
$source->hold->arrives('the load outlasts the Overlord');
is(tasks_so_far(), 'SUCCESS', 'and was sent once');

kill_during_load('indexer', 101);
$druid->start;
$source->hold->arrives('the load outlasts the Indexer');
is(tasks_so_far(), 'FAILED SUCCESS SUCCESS', 'by a second task');

kill_during_load('historical', 102);
like($source->hold->wait_error('3 s'), qr/is not ready/, 'what nobody serves is not ready');
$druid->start;
$source->arrives('the load outlasts the Historical');
is($node->sql('SELECT DISTINCT state FROM druid.batches'), 'verified', 'every bucket is verified');

done_testing;
