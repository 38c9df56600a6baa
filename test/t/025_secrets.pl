# What a stranger, a log or a dead name server can do to a job and its secrets.
use strict;
use warnings;
use IPC::Run ();
use JSON::PP;
use PgDruid::Source;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;

my $druid = PgDruid::Druid->new;
my $directory = PostgreSQL::Test::Utils::tempdir('secrets');
my $node = PgDruid::Node->create(conf => "pg_druid.request_timeout = '10s'\n");
my $password = $node->reader_password;

# Runs statements over TCP, and returns their output and messages.
sub as_role
{
	my ($role, $secret, $sql) = @_;
	local $ENV{PGPASSWORD} = $secret;
	IPC::Run::run([ qw(psql -XAtq -h 127.0.0.1 -d postgres -p), $node->port, '-U', $role ],
		'<' => \$sql, '>&' => \my $output);
	return $output;
}

$node->append_conf('postgresql.conf', <<~"CONF");
	shared_preload_libraries = 'pg_druid, auto_explain, pg_stat_statements'
	logging_collector = on
	log_directory = '$directory'
	log_filename = 'server.log'
	log_destination = 'stderr, csvlog@{[ $node->pg_version >= 15 ? ', jsonlog' : '' ]}'
	log_lock_waits = on
	deadlock_timeout = 10ms
	CONF
$node->restart;
$node->sql('CREATE EXTENSION pg_stat_statements');
$node->sql("ALTER ROLE druid_reader SET $_")
  for 'log_statement = "all"', 'log_min_duration_statement = 0',
  'auto_explain.log_min_duration = 0', 'auto_explain.log_verbose = on';

# A stranger fails to log in, while the task waits for a connection.
my $overlord = PgDruid::Proxy->new($druid->overlord);
$node->create_server('proxied', server => { overlord => $overlord->url });
my $source = PgDruid::Source->new($node, 'logged', server => 'proxied', gated => 1);
$node->sql('ALTER ROLE druid_reader CONNECTION LIMIT 0');
$source->hold('druid')->call('evolve');
my $shown = poll(
	'the refused logins in druid.status',
	sub {
		as_role($_, 'guess', '') for 'druid_reader', '"druid_reader" call 555';
		my $status = $node->sql('TABLE druid.status');
		return $status =~ /logins as "druid_reader" have failed|JDBC login/ && $status;
	});
unlike($shown, qr/call 555/, "a stranger's words are not shown");
$node->sql('ALTER ROLE druid_reader CONNECTION LIMIT -1');
like(
	$node->sql("SELECT query FROM pg_stat_activity WHERE pid = @{[ $source->held('druid') ]}"),
	qr/druid\.read\(.*'pgdruid-token-\*+'/,
	'pg_stat_activity has no token');

# With its entry gone, pg_stat_statements keeps a statement as it was sent.
$node->sql('SELECT pg_stat_statements_reset()');
$source->hold->arrives("a stranger's failed logins do not fail the job");
my @tasks = $druid->tasks($source->name);
is(scalar @tasks, 1, 'or cost it a task');
like(
	$node->sql(q{SELECT query FROM pg_stat_statements WHERE query ~ '^SELECT \* FROM druid.read'}),
	qr/'pgdruid-token-\*+'/, 'pg_stat_statements has no token');

my $query = $druid->task($tasks[0]{id})->{payload}{spec}{ioConfig}{inputSource}{sqls}[0];
my ($digits) = $query =~ /pgdruid-token-([0-9a-f]+)/;
my $made_up = $digits =~ tr/0-9a-f/1-9a-f0/r;
my $settings = q{SELECT current_setting('idle_session_timeout'), current_setting('extra_float_digits')};

sub settings_after
{
	my ($role, $statement) = @_;
	return as_role($role, $password, "SET extra_float_digits = 0; $statement; $settings;");
}

$node->sql("CREATE ROLE visitor LOGIN PASSWORD '$password'");
like(settings_after(druid_reader => $query =~ s/$digits/$made_up/r),
	qr/no running job.*^0\|0$/ms, 'a made-up token changes no setting');
like(settings_after(visitor => $query), qr/no running job.*^0\|0$/ms, "nor does another role's");
like(settings_after(druid_reader => $query), qr/no running job.*^2s\|/ms,
	"Druid's session ends, though its token is stale");
like(settings_after(druid_reader => $query =~ s/druid\.read/absent.read/r),
	qr/does not exist.*^2s\|/ms, 'or its query never reaches druid.read');

my @statements = map { "SELECT 1/0 /* pgdruid-token-$_ */" } '', 'abc123', $made_up;
$node->error($_) for @statements, "SELECT 2/0, 'pgdruid-token-$digits' AS kept";
$node->error(<<~"SQL");
	DO \$\$ BEGIN EXECUTE 'SELECT ''pgdruid-token-$digits'' FROM absent'; END \$\$
	SQL

# A statement that waits for a lock is logged too.
$node->sql(<<~"SQL");
	CREATE TABLE locked ();
	BEGIN; LOCK locked; PREPARE TRANSACTION 'locker';
	SQL
$node->error("SET lock_timeout = '200ms'; SELECT 'pgdruid-token-$digits' FROM locked");
$node->sql(q{ROLLBACK PREPARED 'locker'; DO $$ BEGIN RAISE LOG 'the end'; END $$});

my $stars = '*' x length $digits;
for my $format ('log', 'csv', $node->pg_version >= 15 ? 'json' : ())
{
	my $log = poll("the $format file",
		sub { my $text = slurp_file("$directory/server.$format"); $text =~ /the end/ && $text });

	like($log, qr/\Q$_\E/, "$format: $_ is logged as it was") for @statements;
	like($log, qr{\QSELECT 2/0, 'pgdruid-token-$stars' AS kept}, "$format: a token loses only its digits");
	like($log, qr/Function Call: druid\.read\(.*token-\*/, "$format: Druid's plan is logged");
	like($log, qr/still waiting for/, "$format: and a wait for a lock");
	unlike($log, qr/@{[ substr $digits, 0, 16 ]}/, "$format: and no token");
}

# Logins that the catalog shows to be hopeless fail their jobs at once.
$node->sql(<<~"SQL");
	CREATE ROLE barred PASSWORD '$password';
	CREATE ROLE expired LOGIN PASSWORD '$password' VALID UNTIL '2020-01-01';
	CREATE ROLE outsider LOGIN PASSWORD '$password';
	REVOKE CONNECT ON DATABASE postgres FROM PUBLIC;
	SQL
my %hopeless = (
	nobody => qr/role "nobody" does not exist/,
	barred => qr/role "barred" is not permitted to log in/,
	expired => qr/user "expired", as the password is wrong or has expired/,
	outsider => qr/role "outsider" lacks CONNECT on database "postgres"/);
my %refused;
for my $role (sort keys %hopeless)
{
	$node->create_server($role, mapping => { jdbc_user => $role });
	$refused{$role} = PgDruid::Source->new($node, $role, server => $role)->call('evolve');
}
for my $role (sort keys %hopeless)
{
	like($refused{$role}->wait_error, $hopeless{$role}, "$role: the job fails, and says why");
	$refused{$role}->call('unpin');
}
$node->sql('GRANT CONNECT ON DATABASE postgres TO PUBLIC');

# The password, what the Broker says, and what is quoted of it.
my $withheld = qr/withheld, as it may hold a secret/;
my $long = 'a "long" pass/word\1';
my @quotes = (
	[ x => 'Unexpected character', qr/: Unexpected character$/ ],
	[ druid => 'No class org.apache.druid.Foo', qr/: No class org\.apache\.druid\.Foo$/ ],
	[ character => 'Unexpected character', $withheld ],
	[ 'a b&c' => 'Bad URL /?p=%22a+b%26c%22', $withheld ],
	[ 'x"y' => 'Bad {"password": "x\"y", "user": "x"}', qr/: Bad \{"password": "\*{3}", "user": "x"\}$/ ],
	[ $long => 'Cut {"secretAccessKey":"a \"lo', qr/: Cut \{"secretAccessKey":"\*{3}$/ ],
	[ $long => "Bad $long here", qr/: Bad \*{3} here$/ ],
	[ $long => 'Bad a \"long\" pass/word\\\\1 here', qr/: Bad \*{3} here$/ ],
	[ $long => 'Bad a%20%22long%22%20pass%2fword%5C1', $withheld ]);
my $broker = PgDruid::Proxy->new($druid->broker);
$node->sql("ALTER SERVER proxied OPTIONS (SET broker '@{[ $broker->url ]}')");
$source->call('pause');
for my $quote (@quotes)
{
	my ($secret, $said, $quoted) = @$quote;
	my $rule = $broker->on('*', qr/^/, status => 500, body => JSON::PP->new->encode({ error => $said }));
	my $error = $node->error(<<~"SQL");
		ALTER USER MAPPING FOR CURRENT_USER SERVER proxied OPTIONS (SET jdbc_password '$secret');
		SELECT druid_verify('@{[ $source->name ]}');
		SQL

	like(($error =~ /^(DETAIL.*)/m)[0] =~ s/:  /: /r, $quoted, "with password $secret: $said");
	$broker->release($rule);
}

# The list of hosts is checked again when a spec is about to be sent.
my $files = PgDruid::Proxy->new($druid->overlord);
$files->on('*', qr/^/, status => 200, body => '{"at": "2024-01-10T01:00:00Z", "n": 7}');
$node->create_server('shared', role => 'PUBLIC',
	server => { overlord => $overlord->url },
	mapping => { input_user => 'lake', input_password => 'lake-secret', input_hosts => '127.0.0.1' });
my %inputs = (
	files => qq({"type": "http", "uris": ["@{[ $files->url ]}/a"], "intervals": "2024-01-10/2024-01-11"}),
	stream => '{"topic": "t", "consumerProperties": {"bootstrap.servers": "127.0.0.1:0", "sasl.mechanism": "PLAIN"}}');
my %tenants = map { $_ => $druid->unique_name($_) } keys %inputs;
$node->sql(<<~"SQL") for sort keys %inputs;
	GRANT USAGE ON FOREIGN SERVER shared TO visitor;
	CREATE TABLE $tenants{$_} AS SELECT timestamptz '2024-01-10 01:00Z' AS at, 7 AS n;
	ALTER TABLE $tenants{$_} OWNER TO visitor;
	BEGIN;
	ALTER USER MAPPING FOR PUBLIC SERVER shared OPTIONS (SET input_hosts '127.0.0.1');
	SET LOCAL ROLE visitor;
	SELECT druid_pin('$tenants{$_}', server => 'shared', input => '$inputs{$_}');
	SELECT druid_evolve('$tenants{$_}');
	RESET ROLE;
	ALTER USER MAPPING FOR PUBLIC SERVER shared OPTIONS (SET input_hosts 'files.invalid');
	COMMIT;
	SQL
like($node->error("SELECT druid_wait('$tenants{$_}')"),
	qr/does not let the login for input go to "127\.0\.0\.1:/, "$_: a host that is no longer listed is refused")
  for sort keys %inputs;
is(scalar(grep { $_->{body} =~ /lake-secret/ } $overlord->requests), 0, 'and Druid is not given the login');
$node->sql(<<~"SQL");
	SELECT druid_unpin('$tenants{stream}');
	ALTER USER MAPPING FOR PUBLIC SERVER shared OPTIONS (SET input_hosts '127.0.0.1');
	SELECT druid_evolve('$tenants{files}');
	SELECT druid_wait('$tenants{files}');
	SQL
same_rows($node, ("SELECT n FROM $tenants{files}") x 2, 'a listed host is read');

# This server's look-up of one name never ends, and asks no name server.
append_to_file("$directory/hang.c", <<~"C");
	#define _GNU_SOURCE
	#include <dlfcn.h>
	#include <fcntl.h>
	#include <string.h>
	#include <unistd.h>
	int getaddrinfo(const char *name, const char *service, const void *hints, void *result)
	{
		int (*next)(const char *, const char *, const void *, void *) = dlsym(RTLD_NEXT, "getaddrinfo");
		if (name == NULL || strcmp(name, "hangs.invalid") != 0)
			return next(name, service, hints, result);
		close(creat("$directory/asked", 0600));
		for (;;)
			pause();
	}
	C
IPC::Run::run([ qw(gcc -shared -fPIC -o), "$directory/hang.so", "$directory/hang.c" ])
  or BAIL_OUT('could not build hang.so');
{
	local $ENV{LD_PRELOAD} = "$directory/hang.so";
	$node->append_conf('postgresql.conf', "pg_druid.request_timeout = '2s'");
	$node->stop;
	$node->start;
}
$node->create_server('nameless', server => { map { $_ => 'http://hangs.invalid:1' } qw(overlord broker) });
my $nameless = PgDruid::Source->new($node, 'nameless', server => 'nameless')->call('evolve');
like($nameless->until_status('error IS NOT NULL')->status('error'),
	qr/could not reach.*hangs\.invalid.*Timeout/, 'a look-up that hangs is a timeout');
ok(-e "$directory/asked", 'and it was the one that hangs');
PgDruid::Source->new($node, 'named')->call('evolve')->arrives('the worker goes on with other work');

$node->sql("ALTER SERVER proxied OPTIONS (SET broker 'http://hangs.invalid:1')");
like(
	$node->error("SET statement_timeout = '500ms'; SELECT druid_verify('@{[ $source->name ]}')"),
	qr/statement timeout/, "a user's session can be cancelled meanwhile");

unlink "$directory/asked";
poll('another look-up', sub { -e "$directory/asked" });
ok($node->stop('fast'), 'and the server can stop');

done_testing;
