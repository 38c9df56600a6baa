# Nothing that is slow or broken holds up the rest, and idle is idle.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $druid = PgDruid::Druid->new;
my $hanging = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(conf => <<~'CONF');
	pg_druid.max_workers = 1
	pg_druid.request_timeout = '1h'
	autovacuum_naptime = 1
	CONF
my $count = 'SELECT count(*) FROM pg_stat_activity WHERE backend_type ~';

$node->create_server('hanging', server => { overlord => $hanging->url });
my $silence = $hanging->on('*', qr/^/, fault => 'silence');
PgDruid::Source->new($node, "hanging_$_", server => 'hanging')->call('evolve') for 1 .. 10;
$hanging->wait_for($silence, 8);

my $endless = PgDruid::Source->new($node, 'endless', gated => 1);
$endless->hold('worker', 'scanner')->call('evolve')->held('scanner');

my $broken = PgDruid::Source->new($node, 'broken', gated => 1);
$node->sql("DROP TABLE @{[ $broken->name ]}_held");
like(
	$broken->call('evolve')->wait_error,
	qr/failed: relation .* does not exist/,
	"a view's error is its job's");

my $healthy = PgDruid::Source->new($node, 'healthy');
$healthy->call('evolve')->arrives('a hanging server, an endless view and a broken one stop no other');

$endless->call('pause');
$node->wait_for("$count 'scanner'", 0);
pass('a pause ends a scan');
$endless->call('resume')->held('scanner');
$endless->call('unpin');
$node->wait_for("$count 'scanner'", 0);
pass('and so does druid_unpin');

# Four databases share the one worker, which is waiting for the hanging server.
$node->sql("ALTER SYSTEM SET pg_druid.request_timeout = '2s'; SELECT pg_reload_conf()");
my @sources;
for my $database (qw(one two three))
{
	$node->sql("CREATE DATABASE $database");
	$node->install($database);
	push @sources, PgDruid::Source->new($node, $database, database => $database);
}
$_->call('evolve') for @sources;
$_->arrives('databases take turns at one worker') for @sources;

$node->sql("SELECT druid_unpin(name) FROM druid.status WHERE state <> 'ready'");
$node->sql('ALTER SYSTEM RESET pg_druid.request_timeout');

# The same when PostgreSQL itself has only one process to give.
$node->append_conf('postgresql.conf', <<~'CONF');
	pg_druid.max_workers = 4
	max_logical_replication_workers = 0
	max_worker_processes = 2
	CONF
$node->restart;
$_->add_row(31)->call('load') for @sources;
$_->arrives('and at one background process') for @sources;
$node->append_conf('postgresql.conf', 'max_worker_processes = 8');
$node->restart;

my $name = $healthy->name;
$node->sql("SELECT druid_load('$name', '2000-01-01', '2000-01-02') FROM generate_series(1, 130)");
$healthy->call('wait');
is($node->sql("SELECT count(*) FROM druid.jobs WHERE contract = '$name'"),
	100, 'finished jobs are pruned');
$node->wait_for(<<~'SQL');
	SELECT n_tup_upd > 130 AND n_tup_del >= 30 AND autovacuum_count > 0
	FROM pg_stat_all_tables WHERE relid = 'druid.job'::regclass
	SQL
pass("the statistics count the worker's writes, and autovacuum follows");

$node->wait_for("$count 'pg_druid (worker|scanner)'", 0);
pass('an idle server has no worker');

# How often the launcher has slept, by the kernel's count.
my $launcher =
  $node->sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_druid launcher'");
sub sleeps
{
	return (slurp_file("/proc/$launcher/status") =~ /^voluntary_ctxt_switches:\s*(\d+)/m)[0];
}
my $sleeps = sleeps();
$healthy->status('state') for 1 .. 40;
cmp_ok(sleeps() - $sleeps, '<=', 2, 'and its launcher does not stir');
is($node->sql("SELECT wait_event_type FROM pg_stat_activity WHERE pid = $launcher"),
	'Extension', 'as it is asleep');

done_testing;
