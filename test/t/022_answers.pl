# Every request of a job meets every kind of bad answer. Druid still ends equal
# to PostgreSQL, and an answer that stays bad is named.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(conf => "pg_druid.request_timeout = '2s'\n");

my %answers = (
	redirect => {
		rule => [ status => 307, headers => { Location => '/elsewhere' } ],
		says => qr/redirects to http.*elsewhere/
	},
	login => { rule => [ status => 401 ], says => qr/refused the login/ },
	error => {
		rule => [ status => 500, body => '{"error": "org.a.B: it broke\n\tat org.a.C"}' ],
		says => qr/answered HTTP 500: it broke$/
	},
	starting => { rule => [ status => 503, body => '<html>' ], says => qr/answered HTTP 503/ },
	html => { rule => [ status => 200, body => '<html>' ], says => qr/answer with Druid's JSON/ },
	garbage => { rule => [ status => 200, body => "[\"\xff\0" ], says => qr/Druid's JSON/ },
	deep => { rule => [ status => 200, body => '[' x 10_000 ], says => qr/at most 64 levels/ },
	cut => { rule => [ fault => 'cut' ], says => qr/no whole answer from.*partial/ },
	dropped => { rule => [ fault => 'drop' ], says => qr/no whole answer from.*nothing/ },
	endless => { rule => [ fault => 'endless' ], says => qr/larger than 16 MB/ },
	silent => { rule => [ fault => 'silence' ], says => qr/no whole answer from.*Timeout/ });

# The requests of a first load, in order: service, method, path and body.
my @requests = (
	[ broker => POST => qr{/sql$}, qr/sys\.segments/ ],
	[ overlord => GET => qr{/tasks\?}, qr/^/ ],
	[ overlord => POST => qr{/task$}, qr/^/ ],
	[ overlord => GET => qr{/status$}, qr/^/ ],
	[ overlord => GET => qr{/reports$}, qr/^/ ],
	[ broker => POST => qr{/v2$}, qr/segmentMetadata/ ],
	[ broker => POST => qr{/v2$}, qr/timeseries/ ],
	[ broker => POST => qr{/sql$}, qr/INFORMATION_SCHEMA/ ]);

sub behind_proxies
{
	my ($name) = @_;
	my %proxies = map { $_ => PgDruid::Proxy->new($druid->$_) } qw(overlord broker);

	$node->create_server($name, server => { map { $_ => $proxies{$_}->url } keys %proxies });
	return (%proxies, source => PgDruid::Source->new($node, $name, server => $name));
}

my @cases;
for my $name (sort keys %answers)
{
	my %case = (behind_proxies($name), name => $name, %{ $answers{$name} });

	$case{lasting} = $case{broker}->on('*', qr/^/, @{ $case{rule} });
	for my $request (@requests)
	{
		my ($service, $method, $path, $body) = @$request;

		# A native query is given ten times as long, which is too long to sit out.
		next if $name eq 'silent' && $path eq qr{/v2$};
		my $id = $case{$service}
		  ->on($method, $path, containing => $body, times => 1, @{ $case{rule} });
		push @{ $case{rules} }, [ $case{$service}, $id ];
	}
	$case{source}->call('evolve');
	push @cases, \%case;
}

for my $case (@cases)
{
	poll("the error of $case->{name}", sub { $case->{source}->status('error') =~ $case->{says} });
	pass("$case->{name}: the job says why it waits");
	$case->{broker}->release($case->{lasting});
}

# A change to its server makes a job try again at once, which spares the pauses.
$node->wait_for(<<~'SQL');
	SELECT format('ALTER SERVER %I VERSION NULL', server)
	FROM druid.status JOIN druid.contracts USING (name) WHERE error IS NOT NULL \gexec
	SELECT bool_and(state = 'ready') FROM druid.status;
	SQL
for my $case (@cases)
{
	$_->[0]->wait_for($_->[1]) for @{ $case->{rules} };
	$case->{source}->is_in_druid("$case->{name}: met once at each request, it loses nothing");
	is(scalar $druid->tasks($case->{source}->name), 1, "$case->{name}: and Druid ran one task");
}

# These are JSON of the right type, and still wrong.
my %forgetful = behind_proxies('forgetful');
$forgetful{overlord}->on(POST => qr{/task$}, status => 200, body => '{}');
like(
	$forgetful{source}->call('evolve')->until_status('error IS NOT NULL')->status('error'),
	qr/accepted the task, but does not know it/,
	'a task that vanishes is not sent without a pause');
$forgetful{overlord}->release;

my %doubling = behind_proxies('doubling');
$doubling{broker}->on(
	POST => qr{/v2$},
	containing => qr/timeseries/,
	status => 200,
	body => '[{"timestamp": 1704844800000, "result": {"rows": 60}}]');
like(
	$doubling{source}->call('evolve')->wait_error,
	qr/did not verify: The Broker has 60 rows, not 30/,
	'a wrong total fails the job');
$forgetful{source}->arrives('a passing fault is retried unasked');

is_deeply([ grep { /pg_druid could not|exit code/ } split /\n/, slurp_file($node->logfile) ],
	[], 'the worker outlives it all');

done_testing;
