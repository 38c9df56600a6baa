# druid_reindex rewrites buckets that only Druid still has.
use strict;
use warnings;
use JSON::PP;
use PgDruid::Story qw(story tell_stories);
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(conf => "pg_druid.max_tasks = 8\n");
$node->create_server('flaky', server => { overlord => $proxy->url });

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

story repeated => rollup('flaky'),
  sub {
	my ($s) = @_;
	$s->sql('CREATE TABLE {t}_was AS TABLE {t}');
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
	$s->expect($s->ledger, '1 kept, 2 verified, 3 verified, 4 kept, 5 kept', 'and is no longer kept');
	$s->expect($s->task_count, $tasks, 'nor loaded again');
  };

story retype => { pin => q{server => 'druid'} },
  sub { empty_and($_[0], q{ALTER TABLE {t} ALTER qty TYPE text; SELECT druid_evolve('{t}')}) },
  sub {
	my ($s) = @_;
	$s->holds('(SELECT ts, id, region, qty::text FROM {t}_was)', 'a retype needs no row of the table');
  };

# Someone else has written 2 January with doubles, and 3 January with digits.
sub overwrite
{
	my ($s, $day, $type, $qty) = @_;
	my $row = { ts => "2024-01-0$day", id => 0, region => 'eu', qty => $qty };
	return $druid->run_task(
		{
			type => 'index_parallel',
			spec => {
				dataSchema => {
					dataSource => $s->table,
					timestampSpec => { column => 'ts' },
					dimensionsSpec => {
						dimensions =>
						  [ 'region', { type => 'long', name => 'id' }, { type => $type, name => 'qty' } ]
					},
					granularitySpec => { segmentGranularity => 'day', rollup => JSON::PP::false }
				},
				ioConfig => {
					type => 'index_parallel',
					inputSource => { type => 'inline', data => encode_json($row) },
					inputFormat => { type => 'json' }
				}
			}
		});
}

story foreign => { pin => q{server => 'druid'} },
  sub {
	my ($s) = @_;
	overwrite($s, 2, 'double', 1.5);
	overwrite($s, 3, 'string', '7');
  },
  sub {
	my ($s) = @_;
	poll('both rows', sub { $druid->value($s->expand('SELECT COUNT(*) FROM {t}')) == 14 });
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
