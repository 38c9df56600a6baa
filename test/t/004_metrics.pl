# Every aggregator, values that would spoil one, paths into jsonb, and tuning.
use strict;
use warnings;
use JSON::PP;
use PgDruid::Test;
use PgDruid::Values qw(literal unloadable);
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(conf => "pg_druid.query_size = 64kB\n");
my %name = map { $_ => $druid->unique_name($_) }
  qw(all spoilt paths hashed sized range single dynamic);

sub metrics
{
	my (%input_of) = @_;
	my @metrics;

	for my $name (sort keys %input_of)
	{
		push @metrics, { name => $name, type => $name =~ s/_.*//r, fieldName => $input_of{$name} };
	}
	return 'metrics => ' . literal(encode_json(\@metrics));
}

sub start
{
	my ($table, $name, $arguments) = @_;
	return $node->sql(<<~"SQL");
		SELECT druid_pin('$table', name => '$name', datasource => '$name', time_column => 't', $arguments);
		SELECT druid_evolve('$name');
		SQL
}

$node->sql(<<~'SQL');
	CREATE TABLE readings AS
	SELECT timestamptz '2024-01-10 22:00Z' + n * interval '37 s' AS t, 'g' || n % 3 AS g,
		CASE WHEN n % 3 > 0 THEN n - 100 END AS sparse, (n * 7919 % 201 - 100)::bigint << 40 AS big,
		(n * 31 % 97 / 4.0)::numeric(8, 2) AS price, (n % 13 * 1.25)::money AS cost, n % 4 = 0 AS flag,
		'user' || n % 17 AS who, n % 11 AS small
	FROM generate_series(1, 600) n;
	SQL

# For each metric: its input, PostgreSQL's aggregate, and Druid's.
my %all = (
	longSum => [ 'big', 'sum(big)', 'SUM(%s)' ],
	longSum_nulls => [ 'sparse', 'sum(sparse)', 'SUM(%s)' ],
	longSum_bool => [ 'flag', 'sum(flag::int)', 'SUM(%s)' ],
	longMin => [ 'sparse', 'min(sparse)', 'MIN(%s)' ],
	longMax => [ 'big', 'max(big)', 'MAX(%s)' ],
	longMax_time => [ 't', '(extract(epoch FROM max(t)) * 1e6)::bigint', 'MAX(%s)' ],
	doubleSum => [ 'price', 'sum(price)', 'SUM(%s)' ],
	doubleSum_money => [ 'cost', 'sum(cost)::numeric', 'SUM(%s)' ],
	doubleMin => [ 'sparse', 'min(sparse)', 'MIN(%s)' ],
	doubleMax => [ 'price', 'max(price)', 'MAX(%s)' ],
	floatSum => [ 'price', 'sum(price)', 'SUM(%s)' ],
	floatMin => [ 'price', 'min(price)', 'MIN(%s)' ],
	floatMax => [ 'sparse', 'max(sparse)', 'MAX(%s)' ],
	longFirst => [ 'big', '(array_agg(big ORDER BY t))[1]' ],
	longLast => [ 'big', '(array_agg(big ORDER BY t DESC))[1]' ],
	doubleFirst => [ 'price', '(array_agg(price ORDER BY t))[1]' ],
	doubleLast => [ 'price', '(array_agg(price ORDER BY t DESC))[1]' ],
	stringFirst => [ 'who', '(array_agg(who ORDER BY t))[1]', 'EARLIEST(%s, 99)' ],
	stringLast => [ 'who', '(array_agg(who ORDER BY t DESC))[1]', 'LATEST(%s, 99)' ],
	stringLast_number => [ 'small', '(array_agg(small ORDER BY t DESC))[1]::text', 'LATEST(%s, 99)' ],
	hyperUnique => [ 'small', 'count(DISTINCT small)', 'APPROX_COUNT_DISTINCT_BUILTIN(%s)' ],
	thetaSketch => [ 'who', 'count(DISTINCT who)', 'APPROX_COUNT_DISTINCT_DS_THETA(%s)' ],
	thetaSketch_number => [ 'sparse', 'count(DISTINCT sparse)', 'APPROX_COUNT_DISTINCT_DS_THETA(%s)' ],
	HLLSketchBuild => [ 'who', 'count(DISTINCT who)', 'APPROX_COUNT_DISTINCT_DS_HLL(%s)' ],
	HLLSketchBuild_number => [ 'small', 'count(DISTINCT small)', 'APPROX_COUNT_DISTINCT_DS_HLL(%s)' ],
	quantilesDoublesSketch => [ 'sparse', 'count(sparse)' ],
	KllDoublesSketch => [ 'sparse', 'count(sparse)' ]);
start('readings', $name{all},
	"query_granularity => 'hour', dimensions => '{g}', " . metrics(map { $_ => $all{$_}[0] } keys %all));

# January 10 has values that no aggregate survives, and sums that overflow;
# January 11 has large values that add up; January 12, one too small for a float.
$node->sql(<<~'SQL');
	CREATE TABLE spoilt (t timestamptz, x float8, d numeric, n bigint, whole numeric(18));
	INSERT INTO spoilt VALUES
		('2024-01-12Z', 1e-50, NULL, NULL, NULL),
		('2024-01-10Z', 1.5, 1.5, 5, 1), ('2024-01-10Z', 2.25, 2.25, -2, 2),
		('2024-01-10Z', 'NaN', 'NaN', 9223372036854775807, 'NaN'),
		('2024-01-10Z', 'Infinity', 1e400, 9223372036854775807, NULL),
		('2024-01-10Z', '-Infinity', '-Infinity', -9223372036854775808, NULL),
		('2024-01-10Z', 1.7e308, NULL, NULL, NULL), ('2024-01-10Z', 1.7e308, NULL, NULL, NULL),
		('2024-01-11Z', 2.0 ^ 200, NULL, 9223372036854775806, NULL), ('2024-01-11Z', NULL, NULL, 1, NULL);
	SQL
start('spoilt', $name{spoilt},
	metrics(doubleSum => 'x', doubleMin => 'x', floatSum => 'x', floatMax => 'x', doubleSum_d => 'd',
		longSum => 'n', longMax => 'n', longSum_whole => 'whole'));

$node->sql(<<~'SQL');
	CREATE TABLE documents (t timestamptz DEFAULT '2024-01-10Z', id serial, doc jsonb, raw json);
	INSERT INTO documents (doc) VALUES
		('{"geo": {"city": "Köln"}, "n": 9223372036854775807, "x": 0.1, "ok": true, "a.b": "dot", "l": [1, {"k": 2}]}'),
		('{"geo": {"city": ""}, "n": -3.0, "x": 2, "ok": false, "l": []}'),
		('{"geo": {"city": null}, "n": null}'), ('[]'), ('7'), (NULL),
		('{"geo": {"city": 7}, "n": 1.5, "x": "0.1", "ok": 1}'),
		('{"geo": {"city": ["a"]}, "n": 9223372036854775808, "x": 1e400, "ok": "true"}');
	UPDATE documents SET raw = CASE id WHEN 4 THEN '{"other": "\u0000"}' ELSE doc::json END;
	SQL
start('documents', $name{paths}, <<~'SQL');
	dimensions => '{id}', paths => '{
		"city": {"column": "doc", "path": "$.geo.city"},
		"n": {"column": "doc", "type": "long"},
		"x": {"column": "doc", "path": "$.x", "type": "double"},
		"ok": {"column": "doc", "path": "$.ok", "type": "boolean"},
		"dotted": {"column": "raw", "path": "$.\"a.b\""},
		"last": {"column": "doc", "path": "$.l[last].k", "type": "long"},
		"list": {"column": "doc", "path": "$.l", "type": "json"}}'
	SQL

# Each day is larger than pg_druid.query_size, so a task has several queries.
my %tunings = (
	dynamic => { partitionsSpec => { type => 'dynamic' }, maxNumConcurrentSubTasks => 2 },
	hashed => { partitionsSpec => { type => 'hashed', numShards => 2 } },
	sized => {
		partitionsSpec => { type => 'hashed', targetRowsPerSegment => 200 },
		maxNumConcurrentSubTasks => 2 },
	range => {
		partitionsSpec =>
		  { type => 'range', partitionDimensions => [qw(g who)], targetRowsPerSegment => 200 },
		maxNumConcurrentSubTasks => 2 },
	single => {
		partitionsSpec => { type => 'single_dim', partitionDimension => 'who', targetRowsPerSegment => 200 } });
$node->sql("CREATE VIEW one_day AS SELECT * FROM readings WHERE t >= '2024-01-11Z'");
start('one_day', $name{$_}, 'tuning => ' . literal(encode_json($tunings{$_}))) for sort keys %tunings;

$node->sql("SELECT druid_wait('$name{all}')");
my ($listed) = $node->error(q{SELECT druid_pin('readings', metrics => '[{"type": "?"}]')}) =~ /HINT: .*?: (.*)\./;
is_deeply([ grep { !$all{$_} } split /, /, $listed ], ['count'], 'every aggregator is tested');

# Druid SQL cannot read some of these, but a native query can.
my $native = $druid->native(
	{
		queryType => 'groupBy',
		dataSource => $name{all},
		intervals => ['2024/2025'],
		granularity => 'all',
		dimensions => ['g'],
		aggregations => [ map { { type => $_, name => $_, fieldName => $_ } } grep { !$all{$_}[2] } keys %all ]
	});
for my $metric (sort keys %all)
{
	my (undef, $ours, $theirs) = @{ $all{$metric} };
	$ours = "SELECT g, $ours FROM readings GROUP BY 1 ORDER BY 1";
	if ($theirs)
	{
		same_rows($node, $ours, sprintf("SELECT g, $theirs FROM $name{all} GROUP BY 1", $metric), $metric);
		next;
	}
	is_deeply([ map { [ @{ $_->{event} }{ 'g', $metric } ] } @$native ],
		decode_json($node->rows_json($ours)), $metric);
}

$node->sql("SELECT druid_wait('$name{spoilt}')");
same_rows(
	$node, <<~'OURS', <<~"THEIRS", 'no value spoils an aggregate');
	VALUES (7, 3.75, 1.5, 3.75, 2.25, 3.75, 3, 9223372036854775807, 3),
		(2, 2.0 ^ 200, 2.0 ^ 200, NULL, NULL, NULL, 9223372036854775807, 9223372036854775806, NULL),
		(1, 1e-50, 1e-50, 0, 0, NULL, NULL, NULL, NULL)
	OURS
	SELECT "count", doubleSum, doubleMin, floatSum, floatMax, doubleSum_d, longSum, longMax, longSum_whole
	FROM $name{spoilt}
	THEIRS
is_deeply(
	unloadable($node, $name{spoilt}),
	{ doubleSum => 5, doubleMin => 3, floatSum => 6, floatMax => 6, doubleSum_d => 3, longSum => 3, longSum_whole => 1 },
	'and each one that was left out is counted');
$node->sql(<<~"SQL");
	UPDATE spoilt SET x = 1, d = 1, n = 1, whole = 1;
	SELECT druid_load('$name{spoilt}');
	SELECT druid_wait('$name{spoilt}');
	SQL
same_rows(
	$node,
	'SELECT sum(x), sum(n) FROM spoilt',
	"SELECT SUM(doubleSum), SUM(longSum) FROM $name{spoilt}",
	'corrected values are loaded');
is_deeply(unloadable($node, $name{spoilt}), {}, 'and the alert closes');

$node->sql("SELECT druid_wait('$name{paths}')");
same_rows(
	$node, <<~'OURS', <<~"THEIRS", 'paths give values of their type, and coerce none');
	VALUES (1, 'Köln', 9223372036854775807, 0.1, 1, 'dot', 2, '[1,{"k":2}]'), (2, '', -3, 2, 0, NULL, NULL, '[]')
	UNION ALL SELECT generate_series(3, 8), NULL, NULL, NULL, NULL, NULL, NULL, NULL
	OURS
	SELECT id, city, n, x, ok, dotted, "last", TO_JSON_STRING(list) FROM $name{paths}
	THEIRS
is_deeply(
	unloadable($node, $name{paths}),
	{ dotted => 1, map { $_ => 2 } qw(city n x ok) },
	'those of another type are counted');

my %shards = (dynamic => 'numbered', hashed => 'hashed', sized => 'hashed', range => 'range', single => 'single');
for my $tuning (sort keys %tunings)
{
	my $name = $name{$tuning};
	my $rows = 'g, who, sparse, big, price';

	$node->sql("SELECT druid_wait('$name')");
	same_rows($node, "SELECT $rows FROM one_day", "SELECT $rows FROM $name", "$tuning: every row");
	my $segments = $druid->sql("SELECT shard_spec FROM sys.segments WHERE datasource = '$name'");
	cmp_ok(scalar(grep { decode_json($_->{shard_spec})->{type} eq $shards{$tuning} } @$segments),
		'>', 1, "$tuning: in several partitions of its kind");
}
is($node->sql("SELECT string_agg(DISTINCT state, ',') FROM druid.batches"),
	'verified', 'Druid read the very rows that were counted');

done_testing;
