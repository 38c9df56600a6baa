# Commands that need a database to themselves, and shutdown, are not held up
# while Druid hangs. The hang has no end, so a command that waited would fail.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(
	init => { allows_streaming => 1 },
	conf => "pg_druid.request_timeout = '1h'\n");
my $silence = $proxy->on('*', qr/^/, fault => 'silence');
my $ours = "SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'pg_druid (worker|scanner)'";

# Runs a command, and waits until the next worker hangs on Druid.
sub hang_after
{
	my ($code) = @_;
	my $requests = $proxy->requests;
	$code->();
	return $proxy->wait_for($silence, $requests + 1);
}

# A database with a worker that waits for Druid, and a scanner in a long query.
sub busy_database
{
	my ($database) = @_;
	$node->sql("CREATE DATABASE $database");
	$node->install($database, server => { overlord => $proxy->url });
	$node->create_server('direct', database => $database);

	my $source = PgDruid::Source->new($node, $database, database => $database);
	PgDruid::Source->new($node, "${database}_scan", database => $database, server => 'direct',
		gated => 1)->hold('worker', 'scanner')->call('evolve')->held('scanner');
	hang_after(sub { $source->call('evolve') });
	return $source;
}

sub succeeds
{
	my ($sql, $what, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($node->messages($sql, $database), '', $what);
}

my $source = busy_database('busy');
succeeds('CREATE DATABASE other; DROP DATABASE other', 'another database can be dropped');

hang_after(sub { succeeds('CREATE DATABASE copy TEMPLATE busy', 'a busy one can be a template') });
is($source->in($node, 'copy')->status('state'), 'paused', 'its copy is paused, and it carries on');
hang_after(sub { succeeds('ALTER DATABASE busy RENAME TO renamed', 'it can be renamed') });

my $pids = "SELECT array_agg(pid) FROM pg_stat_activity WHERE backend_type = 'pg_druid worker'"
  . " AND datname = 'renamed'";
my $before = $node->sql($pids);
like(
	$node->error('SET ROLE druid_reader; DROP DATABASE renamed'),
	qr/must be owner/,
	'a stranger cannot drop it');
is($node->sql($pids), $before, 'nor stop its worker by trying');

succeeds('DROP DATABASE renamed; DROP DATABASE copy', 'its owner can');
$node->wait_for($ours, 0);

busy_database('unwanted');
succeeds('SET client_min_messages = warning; DROP EXTENSION pg_druid CASCADE',
	'the extension can be dropped', 'unwanted');
$node->wait_for($ours, 0);
pass('and its processes leave with it');

$source = busy_database('stopped');
hang_after(sub { ok($node->stop('fast'), 'the server stops while Druid hangs'); $node->start });

$node->append_conf('postgresql.conf', "synchronous_standby_names = 'absent'");
hang_after(sub { $node->restart });
ok($node->stop('fast'), 'and while a synchronous standby is absent');
$proxy->release;
$node->start;
$source->arrives('whose absence does not stop a job');

unlike(slurp_file($node->logfile), qr/WARNING/, 'none of it is worth a warning');

done_testing;
