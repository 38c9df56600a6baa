# DDL never waits long for our reads or loses a deadlock to them, and a token
# reads only what it is for. A held read has no end, so DDL that waited for one
# would meet its lock_timeout.
use strict;
use warnings;
use IPC::Run ();
use PgDruid::Source;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(conf => <<~'CONF');
	lock_timeout = '30s'
	pg_druid.request_timeout = '1h'
	CONF

sub goes_through
{
	my ($sql, $what) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($status, undef, $messages) = $node->psql('postgres', $sql);
	return is($status, 0, $what) || diag $messages;
}

my %source = map { $_ => PgDruid::Source->new($node, "behind_$_", gated => 1) } qw(scanner druid);
$source{scanner}->hold('worker', 'scanner')->call('evolve');
$source{druid}->hold('druid')->call('evolve');
for my $reader (sort keys %source)
{
	my $source = $source{$reader};
	my ($view, $table) = ($source->name, $source->table);

	for my $ddl (
		"ALTER TABLE $table ADD note text",
		"VACUUM FULL $table",
		"ALTER VIEW $view SET (security_barrier = false)",
		"SELECT druid_alter('$view', refresh => '1 hour')")
	{
		$source->held($reader);
		goes_through($ddl, "$reader gives way to " . $ddl =~ s/[ (]'?behind.*//r);
	}
	$source->held($reader);
	goes_through("CREATE INDEX CONCURRENTLY ON $table (at)", 'the scanner gives up its snapshot')
	  if $reader eq 'scanner';
	$source->hold->arrives("$reader then reads again");
	is(scalar $druid->tasks($view), 1, 'and no task fails for it');
}

# The reader has the view's lock and waits for the table's; the user has the
# table's and asks for the view's.
$node->create_server('held', server => { overlord => $proxy->url });
my $source = PgDruid::Source->new($node, 'deadlock', gated => 1, server => 'held');
my ($view, $table) = ($source->name, $source->table);
my $post = $proxy->on(POST => qr{/task$}, hold => 'request');
$source->call('evolve');
$proxy->wait_for($post);

my $user = $node->background_psql('postgres');
$user->query_safe("BEGIN; LOCK $table");
$proxy->release;
$node->wait_for("SELECT count(*) FROM pg_locks WHERE relation = '$table'::regclass AND NOT granted",
	1);
is($user->query_safe("ALTER VIEW $view SET (security_barrier = false); COMMIT; SELECT 'won'"),
	'won', 'the user wins a would-be deadlock');
$user->quit;
$source->arrives('and the load goes on');
is(scalar $druid->tasks($view), 1, 'in the same task');

# A task that Druid has not been given yet, read by hand.
my $wide = PgDruid::Source->new($node, 'wide', server => 'held');
$table = $wide->table;
$node->sql(<<~"SQL");
	ALTER TABLE $table ADD note text;
	UPDATE $table SET note = repeat('x', 700000);
	CREATE ROLE other LOGIN;
	SQL
$post = $proxy->on(POST => qr{/task$}, hold => 'request');
$wide->call('evolve');
$proxy->wait_for($post);
my ($query) = ($proxy->requests(POST => qr{/task$}))[-1]{body} =~ /"(SELECT \* FROM druid.*?\))"/;
$query =~ s/\\"/"/g;

sub read_as
{
	my ($role, $sql) = @_;
	my (undef, $rows, $messages) = $node->psql('postgres', $sql =~ s/\*/count(*)/r,
		connstr => $node->connstr('postgres') . " user=$role");
	return $rows . $messages;
}
my $unknown = qr/no running job has this token/;
is(read_as('druid_reader', $query), 30, 'a token reads its rows');
like(read_as('druid_reader', "SELECT * FROM $table"), qr/permission denied/, 'its role has no grant');
like(read_as('other', $query), $unknown, 'it is no good to another role');
like(read_as('druid_reader', $query =~ s/token-./token-x/r), $unknown, 'nor is a wrong token');
like(read_as('druid_reader', $query =~ s/read\(\d+/read(1/r), $unknown, 'nor for another job');
like(read_as('druid_reader', $query =~ s/, 0,/, 7,/r), qr/no part 7/, 'nor for another part');
like(read_as('druid_reader', $query =~ s/bigint/text/r), qr/column list/, 'nor in other types');

# COPY makes psql write as it reads, so a full pipe stops it reading.
my $stalled = IPC::Run::start(
	[ 'psql', '-X', '-U', 'druid_reader', '-d', $node->connstr('postgres'), '-c',
		"COPY ($query) TO STDOUT" ],
	'>', \my $output, '2>', \my $errors);
$node->wait_for("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'", 1);
goes_through("ALTER TABLE $table ADD more int", 'a client that does not read its rows holds no lock');
unlike($node->sql('SELECT query FROM pg_stat_activity'),
	qr/token-[0-9a-f]{8}/, 'pg_stat_activity hides its token');
$stalled->finish;

$node->sql("UPDATE $table SET note = 'short'");
$proxy->release;
$wide->arrives('the task runs');
like(read_as('druid_reader', $query), $unknown, 'and then its token is worthless');

unlike(slurp_file($node->logfile), qr/deadlock detected/, 'there never was a deadlock');

done_testing;
