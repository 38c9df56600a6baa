# The worker, the launcher and the postmaster die at each step of a job. One
# contract stands at each step, so one death meets them all.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(conf => <<~'CONF');
	pg_druid.request_timeout = '5min'
	restart_after_crash = on
	CONF

# Where a request is held: service, path, what its body has, and which half.
my %steps = (
	check => [ broker => qr{/druid/v2}, qr/^/, 'request' ],
	post => [ overlord => qr{/task$}, qr/^/, 'request' ],
	posted => [ overlord => qr{/task$}, qr/^/, 'answer' ],
	report => [ overlord => qr{/reports$}, qr/^/, 'answer' ],
	verify => [ broker => qr{/sql$}, qr/INFORMATION_SCHEMA/, 'answer' ]);

my (%source, %proxies);
for my $step (keys %steps)
{
	my $service = $steps{$step}[0];

	$proxies{$step} = PgDruid::Proxy->new($druid->$service);
	$node->create_server("at_$step", server => { $service => $proxies{$step}->url });
	$source{$step} = PgDruid::Source->new($node, $step, server => "at_$step");
}
$source{$_} = PgDruid::Source->new($node, $_, gated => 1) for qw(scan read);

sub pid_of
{
	my ($type) = @_;
	my $query = "SELECT min(pid) FROM pg_stat_activity WHERE backend_type = 'pg_druid $type'";
	return poll("the $type", sub { $node->sql($query) });
}

sub end_process
{
	my ($signal, $pid) = @_;
	kill $signal, $pid;
	$node->poll_query_until('postgres',
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $pid")
	  or die "process $pid stays, or the server is down";
	return;
}

my @deaths = (
	[
		'the worker is terminated' =>
		  sub { end_process(TERM => $_) for pid_of('worker'), pid_of('scanner') }
	],
	[ 'the launcher is terminated' => sub { end_process(TERM => pid_of('launcher')) } ],
	[ 'the worker is killed' => sub { end_process(KILL => pid_of('worker')) } ],
	[
		'the postmaster is killed' => sub {
			my $pid = slurp_file($node->data_dir . '/postmaster.pid') =~ s/\n.*//sr;

			$node->kill9;
			poll('the end of the postmaster', sub { !kill 0, $pid });
			poll('a new postmaster', sub { $node->start(fail_ok => 1) });
		}
	]);

my $row = 100;
for my $death (@deaths)
{
	my ($what, $kill) = @$death;
	my (%rule, %before);

	for my $step (keys %steps)
	{
		my (undef, $path, $body, $half) = @{ $steps{$step} };
		$rule{$step} =
		  $proxies{$step}->on('*', $path, containing => $body, hold => $half, times => 1);
	}
	$source{scan}->hold('worker', 'scanner');
	$source{read}->hold('druid');
	for my $step (keys %source)
	{
		$before{$step} = $druid->tasks($source{$step}->name);
		$source{$step}->add_row($row++)->call('evolve');
	}
	$proxies{$_}->wait_for($rule{$_}) for keys %steps;
	$source{scan}->held('scanner');
	$source{read}->held('druid');

	$kill->();

	# The dead worker's POST now races that of its successor.
	$_->release for values %proxies;
	$source{$_}->hold for qw(scan read);
	for my $step (sort keys %source)
	{
		$source{$step}->arrives("$what at $step: Druid equals PostgreSQL");

		# A crash of the server also breaks the connection of a task that reads.
		next if $what =~ /killed/ && $step =~ /^(read|posted)$/;
		is($druid->tasks($source{$step}->name) - $before{$step}, 1, 'by one task');
	}
}

done_testing;
