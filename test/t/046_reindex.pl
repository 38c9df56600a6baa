# druid_reindex rewrites buckets that only Druid still has.
use strict;
use warnings;
use JSON::PP;
use PgDruid::Story qw(story tell_stories);
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $slow = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(conf => "pg_druid.max_tasks = 8\n");
$node->create_server('flaky', server => { overlord => $proxy->url });
$node->create_server('slow', server => { overlord => $slow->url });

sub metrics
{
	my ($suffix) = @_;
	return <<~"SQL";
		metrics => '[{"type": "count", "name": "n"},
		  {"type": "longSum", "name": "total$suffix", "fieldName": "qty"},
		  {"type": "HLLSketchBuild", "name": "hll$suffix", "fieldName": "id"},
		  {"type": "thetaSketch", "name": "theta", "fieldName": "id"}]'
		SQL
}

sub rollup
{
	my ($server) = @_;
	return { pin => "server => '$server', dimensions => '{region}', query_granularity => 'day', "
		  . metrics('') };
}

sub empty_and
{
	my ($s, $sql) = @_;
	$s->remember;
	return $s->sql("TRUNCATE {t}; $sql; SELECT druid_reindex('{t}')");
}

sub has_totals
{
	my ($s, $suffix, $name) = @_;
	$s->settle;
	return $s->same(<<~'POSTGRES', <<~"DRUID", $name);
		SELECT extract(day FROM ts), count(*), sum(qty), count(DISTINCT id), count(DISTINCT id)
		FROM {t}_was GROUP BY 1
		POSTGRES
		SELECT EXTRACT(DAY FROM __time), SUM(n), SUM(total$suffix),
		       APPROX_COUNT_DISTINCT_DS_HLL(hll$suffix), APPROX_COUNT_DISTINCT_DS_THETA(theta)
		FROM {t} GROUP BY 1
		DRUID
}

sub columns
{
	my ($s) = @_;
	return join ' ', sort keys %{ $druid->column_types($s->table) };
}

# These two hold a request, so they come before any story that waits.
story checked => { pin => q{server => 'slow'} },
  sub {
	my ($s) = @_;
	$s->{held} =
	  $slow->on(POST => qr{/task$}, containing => qr/"type": ?"druid"/, hold => 'request');
	$s->sql(q{SELECT druid_reindex('{t}')});
  },
  sub {
	my ($s) = @_;
	$slow->wait_for($s->{held});
	$s->intrude(2, append => 1);
	$slow->release($s->{held});
	$s->expect(
		$s->error(q{SELECT druid_wait('{t}')}),
		qr/did not verify: The Broker has 21 rows, not 20/,
		'totals that differ from those before fail the job');
  };

story repeated => rollup('flaky'),
  sub {
	my ($s) = @_;
	$s->{lie} = $proxy->on(
		GET => qr{/task/pg_druid_\d+_\w+/reports$},
		hold => 'request');
	empty_and($s, "SELECT druid_alter('{t}', " . metrics('2') . ')');
  },
  sub {
	my ($s) = @_;
	$proxy->wait_for($s->{lie});
	my ($task) = ($proxy->requests(GET => qr{/reports$}))[-1]{path} =~ m{/task/(\w+)};
	$proxy->on(GET => qr{/$task/status$}, status => 200, body => '{"status":{"statusCode":"FAILED"}}');
	$proxy->stop;
	$proxy->release($s->{lie});
	$proxy->start;
  },
  sub {
	my ($s) = @_;
	has_totals($s, '2', 'a task that fails after it has published can be repeated');
	$s->expect(scalar(grep { $_->{body} =~ /"type": ?"druid"/ } $proxy->requests(POST => qr{/task$})),
		2, 'and was');
  };

story drop => rollup('druid'),
  sub { empty_and($_[0], 'ALTER TABLE {t} DROP region') },
  sub {
	my ($s) = @_;
	has_totals($s, '', 'metrics and sketches survive');
	$s->expect(columns($s), '__time hll n theta total', 'the dropped dimension is gone');
	$s->expect($druid->value($s->expand('SELECT COUNT(*) FROM {t}')), 5, 'and rows are merged');
  };

story rename => rollup('druid'),
  sub { empty_and($_[0], "SELECT druid_alter('{t}', " . metrics('2') . ')') },
  sub {
	my ($s) = @_;
	has_totals($s, '2', 'renamed metrics take their history along');
	$s->expect(columns($s), '__time hll2 n region theta total2', 'and leave no old column');
	$s->sql("SELECT druid_alter('{t}', " . metrics('3') . "); SELECT druid_reindex('{t}')");
  },
  sub { has_totals($_[0], '3', 'a second time too') };

story divided => { pin => rollup('druid')->{pin} =~ s/'day'/'hour'/r },
  sub {
	my ($s) = @_;
	$s->remember;
	$s->sql("DELETE FROM {t} WHERE id < 23; SELECT druid_alter('{t}', " . metrics('2') . ')');
  },
  sub { $_[0]->settle; $_[0]->sql(q{SELECT druid_reindex('{t}')}) },
  sub { has_totals($_[0], '2', 'a bucket has a metric under one name before the line, and another after it') };

story range => { pin => q{server => 'druid'} },
  sub {
	my ($s) = @_;
	$s->remember;
	$s->sql(<<~'SQL');
		ALTER TABLE {t} DROP region;
		SELECT druid_reindex('{t}', '2024-01-02', '2024-01-04');
		UPDATE {t}_was SET region = NULL WHERE id BETWEEN 20 AND 40;
		SQL
  },
  sub {
	my ($s) = @_;
	$s->holds('{t}_was', 'only the range is rewritten');
	my $tasks = $s->task_count;
	$s->change('SELECT');
	$s->settle;
	$s->expect($s->ledger, '1 verified, 2 verified, 3 verified, 4 verified, 5 verified', 'every bucket is verified');
	$s->expect($s->task_count, $tasks, 'nor loaded again');
  };

story retype => { pin => q{server => 'druid'} },
  sub { empty_and($_[0], q{ALTER TABLE {t} ALTER qty TYPE text; SELECT druid_evolve('{t}')}) },
  sub {
	my ($s) = @_;
	$s->holds('(SELECT ts, id, region, qty::text FROM {t}_was)', 'a retype needs no row of the table');
  };

story dimension => { pin => q{server => 'druid'} },
  sub {
	empty_and($_[0], <<~'SQL');
		ALTER TABLE {t} RENAME region TO area;
		SELECT druid_alter('{t}', exclude => '{area}');
		SELECT druid_alter('{t}', reset => '{exclude}')
		SQL
  },
  sub {
	my ($s) = @_;
	$s->holds('(SELECT *, region AS area FROM {t}_was)', 'a dimension takes its column\'s new name',
		columns => 'id, area');
	$s->expect(columns($s), '__time area id qty', 'and leaves no old column');
  };

my @others = (
	map({ { type => $_, name => $_, fieldName => 'qty' } }
		qw(longFirst doubleLast floatSum longMin KllDoublesSketch hyperUnique)),
	{ type => 'stringLast', name => 'stringLast', fieldName => 'id' });

sub other_totals
{
	my ($s) = @_;
	return $druid->native(
		{
			queryType => 'timeseries',
			dataSource => $s->table,
			intervals => ['2024/2025'],
			granularity => 'all',
			aggregations => [ map { +{ %$_, fieldName => $_->{name} } } @others ]
		})->[0]{result};
}

story others => {
	pin => sprintf q{server => 'druid', dimensions => '{region}', query_granularity => 'day',
		metrics => '%s'}, encode_json(\@others)
  },
  sub {
	my ($s) = @_;
	$s->{before_reindex} = other_totals($s);
	empty_and($s, 'ALTER TABLE {t} DROP region');
  },
  sub {
	my ($s) = @_;
	$s->settle;
	$s->await_count(5);
	is_deeply(other_totals($s), $s->{before_reindex}, 'every other kind of aggregator merges');
	is($s->{before_reindex}{stringLast}, '54', 'and had a value');
  };

story foreign => { pin => q{server => 'druid'} },
  sub {
	my ($s) = @_;
	$s->intrude(2, type => 'double', qty => 1.5);
	$s->intrude(3, type => 'string', qty => '7');
  },
  sub {
	my ($s) = @_;
	$s->await_count(14);
	$s->sql(q{SELECT druid_reindex('{t}')});
	$s->expect($s->alert('reindex'), qr/"qty"/, 'a value that does not convert stops it');
	$s->sql(q{SELECT druid_reindex('{t}', '2024-01-03', '2024-01-04')});
  },
  sub {
	my ($s) = @_;
	$s->settle;
	my $segments = $druid->native(
		{
			queryType => 'scan',
			dataSource => $s->table,
			intervals => ['2024-01-02/2024-01-04'],
			order => 'ascending',
			columns => [qw(__time qty)]
		});
	$s->expect(encode_json([ map { $_->{qty} } map { @{ $_->{events} } } @$segments ]),
		'[1.5,7]', 'that value is intact, and one that converts is retyped');
  };

tell_stories($node);
done_testing;
