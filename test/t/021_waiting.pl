# What starts and stops the sending, and what druid_wait says of it.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(server => { overlord => $proxy->url });
my $no_worker = "SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pg_druid worker'";

my $source = PgDruid::Source->new($node, 'waiting', gated => 1);
my $name = $source->name;
my $posts = sub { scalar $proxy->requests(POST => qr{/task$}) };

like($source->wait_error, qr/has not been started.*druid_evolve/s, 'a pin alone is an error');
like(
	$node->error("BEGIN; SELECT druid_evolve('$name'); SELECT druid_wait('$name')"),
	qr/has work in this transaction.*COMMIT first/s,
	'so is uncommitted work');
$node->sql(<<~"SQL");
	BEGIN; SELECT druid_evolve('$name'); ROLLBACK;
	BEGIN; SAVEPOINT s; SELECT druid_evolve('$name'); ROLLBACK TO s; COMMIT;
	BEGIN; SELECT druid_evolve('$name'); PREPARE TRANSACTION 'p'; ROLLBACK PREPARED 'p';
	SQL
is($node->sql('SELECT count(*) FROM druid.jobs'), 0, 'a rollback leaves no job');

$source->call('pause')->call('evolve');
like($source->wait_error, qr/is paused.*druid_resume/s, 'a pause is an error');
$node->wait_for($no_worker);
is(scalar $proxy->requests, 0, 'neither a rollback nor a paused contract sends anything');

$source->hold('druid')->call('resume')->held('druid');
like(
	$source->wait_error('100 ms'),
	qr/timed out.*The work goes on; done so far: 0 of 2 buckets, 0 of 30 rows/s,
	'a timeout says how far the work is');

my %waiters;
for my $call ('CALL druid.wait', 'SELECT druid_wait')
{
	my $session = $node->background_psql('postgres');
	my $pid = $session->query_safe('SELECT pg_backend_pid()');

	$session->query_safe('SET client_min_messages = warning');
	$session->query_until(qr/sent/, "\\echo sent\n$call('$name');\n");
	$node->wait_for("SELECT wait_event_type FROM pg_stat_activity WHERE pid = $pid", 'Extension');
	$waiters{$call} = { session => $session, pid => $pid };
}
my $caller = $waiters{'CALL druid.wait'}{pid};
$node->wait_for("SELECT backend_xmin IS NULL FROM pg_stat_activity WHERE pid = $caller");
pass('CALL druid.wait holds no snapshot');
is($node->sql(<<~"SQL"), 0, 'no waiter holds a lock on the source');
	SELECT count(*) FROM pg_locks WHERE relation::regclass::text LIKE '$name%'
	AND pid IN (@{[ join ',', map { $_->{pid} } values %waiters ]})
	SQL
$source->hold;
for my $call (sort keys %waiters)
{
	like($waiters{$call}{session}->query_safe("SELECT 'over'"), qr/over/, "$call returns");
	$source->is_in_druid('and by then the rows are queryable');
	$waiters{$call}{session}->quit;
}
is($posts->(), 1, 'one task did it');

# A pause in mid-task.
$source->add_row(31)->hold('druid')->call('load')->held('druid');
$source->call('pause')->add_row(32)->call('load')->hold;
$node->wait_for($no_worker);
is($posts->(), 2, 'a pause sends no further task');
$source->call('resume')->arrives('a resume takes up the running task and the waiting job');

$node->sql(<<~"SQL");
	BEGIN; INSERT INTO ${name}_rows VALUES ('2024-01-10 12:00', 33);
	SELECT druid_load('$name'); PREPARE TRANSACTION 'p';
	SQL
$node->restart;
$node->wait_for($no_worker);
$node->sql("COMMIT PREPARED 'p'");
$source->arrives('COMMIT PREPARED wakes the worker, after a restart too');

# The deadline.
$source->add_row(34)->hold('druid')->call('load')->held('druid');
my $task = $node->sql('SELECT unnest(tasks) FROM druid.jobs');
$node->sql("ALTER SYSTEM SET pg_druid.task_timeout = '1s'; SELECT pg_reload_conf()");
like(
	$source->wait_error,
	qr/failed: the task did not finish within pg_druid.task_timeout.*free task slots/s,
	'a task past its deadline fails its job');
is($druid->task($task, 'status')->{status}{statusCode}, 'FAILED', 'and has been shut down');
$node->sql('ALTER SYSTEM RESET pg_druid.task_timeout; SELECT pg_reload_conf()');
$source->hold->call('evolve')->arrives('druid_evolve tries it again at once');

$node->sql('ALTER SYSTEM SET pg_druid.worker = off; SELECT pg_reload_conf()');
$node->wait_for($no_worker);
like(
	$source->add_row(35)->call('load')->wait_error,
	qr/no worker will run.*pg_druid.worker = on/s,
	'with the worker off, druid_wait does not wait');
$node->sql('ALTER SYSTEM RESET pg_druid.worker; SELECT pg_reload_conf()');
$node->wait_for('SHOW pg_druid.worker', 'on');
$source->arrives('turned on again, it finds the job');

done_testing;
