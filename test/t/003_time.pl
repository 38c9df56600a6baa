# Every kind of time column, and every granularity. PostgreSQL's own conversions
# say what each row's time must be.
use strict;
use warnings;
use PgDruid::Test;
use PgDruid::Values qw(literal unloadable);
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(conf => "pg_druid.max_tasks = 6\n");

sub millis
{
	my ($time) = @_;
	return "floor(extract(epoch FROM $time) * 1000)::bigint";
}

# The hour that Berlin skipped, the one that it repeated, and those around them.
my @around_dst = map { ("2024-03-31 $_", "2024-10-27 $_") } qw(00:30 01:59:59.999 02:30 03:00);

# "time" is SQL for the instant that a good value t stands for.
my %columns = (
	stamptz => {
		type => 'timestamptz',
		time => 't',
		good => [ '2024-01-10 23:59:59.9999Z', '1969-12-31 23:59:59.9995Z', '1582-10-10Z',
			'0001-01-01Z', '0044-03-15 12:00Z BC', '4000-01-01Z BC', '9998-06-01Z' ],
		bad => [ 'infinity', '-infinity', '10000-01-01Z', '4713-01-01Z BC' ] },
	stamp => {
		type => 'timestamp',
		pin => q{time_zone => 'Europe/Berlin'},
		time => q{t AT TIME ZONE 'Europe/Berlin'},
		good => [ @around_dst, '1850-01-01' ],
		bad => [ 'infinity', '294276-12-31' ] },
	fixed_zone => {
		type => 'timestamp',
		pin => q{time_zone => 'Etc/GMT-14'},
		time => q{t AT TIME ZONE 'Etc/GMT-14'},
		good => [ '2024-01-10 13:59:59.999', '2024-01-10 14:00' ] },
	date => {
		type => 'date',
		time => q{t::timestamp AT TIME ZONE 'UTC'},
		good => [ '2024-02-29', '0001-01-01' ],
		bad => [ '-infinity', '5874897-12-31' ] },
	zoned_date => {
		type => 'date',
		pin => q{time_zone => 'America/Sao_Paulo'},
		time => q{t::timestamp AT TIME ZONE 'America/Sao_Paulo'},
		good => [ '2018-11-03', '2018-11-04' ] },
	posix => {
		type => 'bigint',
		pin => q{time_format => 'posix'},
		time => 'to_timestamp(t)',
		good => [ 0, -1, 1704931199 ],
		bad => [ 1704931199000, '9223372036854775807', '-9223372036854775808' ] },
	micro => {
		type => 'bigint',
		pin => q{time_format => 'micro'},
		time => q{timestamptz 'epoch' + (t || ' microseconds')::interval},
		good => [ -1, 1704931199999999 ] },
	nano => {
		type => 'bigint',
		pin => q{time_format => 'nano'},
		millis => 'floor(t * 1e-6)::bigint',
		good => [ -1, '1704931199999999999', '9223372036854775807' ] },
	decimal => {
		type => 'numeric',
		pin => q{time_format => 'posix'},
		millis => 'floor(t * 1000)::bigint',
		good => [ '-0.0005', '1704931199.9999999', '1704931200' ],
		bad => [qw(NaN Infinity -Infinity 9e131071)] },
	float => {
		type => 'float8',
		pin => q{time_format => 'posix'},
		millis => 'floor(t::text::numeric * 1000)::bigint',
		good => [ '1704931199.9999998', '1704844800.123', '-1e-300' ],
		bad => [qw(NaN -Infinity 1e300)] },
	digits => {
		type => 'text',
		pin => q{time_format => 'millis'},
		millis => 't::bigint',
		good => [ '1704931199999', ' -1 ' ],
		bad => [ '', '12x', '2024-01-10', '9' x 30 ] },
	iso => {
		type => 'varchar(50)',
		pin => q{time_format => 'iso', time_zone => 'Europe/Berlin'},
		time => 't::timestamptz',
		good => [ '2024-03-31T10:00:00Z', '2024-03-31T10:00:00.123456+05:30', '2024-03-31 10:00:00-08',
			'2024-03-31T10:00+0100', '2024-03-31 10:00:00 UTC', '2024-03-31', '20240331T100000Z', @around_dst ],
		bad => [ '', 'now', '01/02/2024', '2024-02-30', '2024-03-31 10:00 Mars/Base', '2024-03-31T25:00Z',
			'2024-03-31 10:00 IST', '1704931199999' ] },
	auto => {
		type => 'text',
		pin => q{time_format => 'auto'},
		millis => q{CASE WHEN t ~ '^\d+$' THEN t::bigint ELSE } . millis('t::timestamptz') . ' END',
		good => [ '1704931199999', '2024-01-10T10:00:00Z' ],
		bad => ['yesterday'] },
	pattern => {
		type => 'text',
		pin => q{time_format => 'dd.MM.yyyy ''um'' HH:mm:ss.SSS', time_zone => 'Europe/Berlin'},
		time => q{to_timestamp(t, 'DD.MM.YYYY "um" HH24:MI:SS.MS')},
		good => [ '31.03.2024 um 03:00:00.001', '31.3.2024 um 1:59:59.5' ],
		bad => [ '31.02.2024 um 03:00:00.001', '31.03.2024 um 03:00', '31.03.2024 um 03:00:00.001x' ] });

for my $name (sort keys %columns)
{
	my $case = $columns{$name};
	my $table = $druid->unique_name($name);
	my $rows = join ', ', (map { '(' . literal($_) . ', true)' } @{ $case->{good} }),
	  map { '(' . literal($_) . ', false)' } undef, @{ $case->{bad} };

	$node->sql(<<~"SQL");
		CREATE TABLE $table (t $case->{type}, good bool, id serial);
		INSERT INTO $table VALUES $rows;
		SELECT druid_pin('$table', time_column => 't', @{[ $case->{pin} // "time_zone => 'UTC'" ]});
		SELECT druid_evolve('$table');
		SQL
}

# Each granularity is a bucket once, and what rows are rolled up to once. The
# rows lie on both sides of a moment at which every one of them turns: a Monday
# that begins a year. It is before 1970, where Druid misplaces a period of
# several hours, so with those the rows are counted as having no time.
my %floors = (
	(map { $_ => "date_trunc('$_', t, 'UTC')" } qw(second minute hour day week month quarter year)),
	five_minute => '5 min', ten_minute => '10 min', fifteen_minute => '15 min',
	thirty_minute => '30 min', six_hour => '6 h', eight_hour => '8 h');
s/^(\d.*)/date_bin('$1', t, '0001-01-01Z')/ for values %floors;

$node->sql(<<~'SQL');
	CREATE TABLE turning AS
	SELECT timestamptz '1968-01-01Z' + n * interval '1 ms' AS t, n
	FROM unnest('{-2, -1, 0, 1, 999}'::int[]) n
	UNION ALL VALUES (timestamptz '2024-05-15 13:47:31.5Z', 7);
	SQL
for my $unit (sort keys %floors)
{
	my $name = $druid->unique_name($unit);
	$node->sql(<<~"SQL");
		SELECT druid_pin('turning', name => '$name', datasource => '$name', query_granularity => '$unit',
			segment_granularity => '$unit', metrics => '[{"type": "longSum", "fieldName": "n"}]');
		SELECT druid_evolve('$name');
		SQL
}

for my $name (sort keys %columns)
{
	my $case = $columns{$name};
	my $table = $druid->unique_name($name);

	$node->sql("SELECT druid_wait('$table')");
	local $ENV{PGTZ} = 'Europe/Berlin';
	same_rows(
		$node,
		"SELECT id, @{[ $case->{millis} // millis($case->{time}) ]} FROM $table WHERE good",
		"SELECT id, TIMESTAMP_TO_MILLIS(__time) FROM $table",
		"$name: each row's time");
	is_deeply(
		unloadable($node, $table),
		{ __time => 1 + @{ $case->{bad} } },
		"$name: the rows with none are counted");
}

my $iso = q{'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'};
for my $unit (sort keys %floors)
{
	my $name = $druid->unique_name($unit);
	my $held = $unit =~ /_hour/ ? "t >= 'epoch'" : 'true';

	$node->sql("SELECT druid_wait('$name')");
	is(unloadable($node, $name)->{__time} // 0,
		$node->sql("SELECT count(*) FROM turning WHERE NOT $held"), "$unit: rows with no time");
	same_rows(
		$node,
		"SELECT @{[ millis($floors{$unit}) ]}, count(*), sum(n) FROM turning WHERE $held GROUP BY 1",
		qq{SELECT TIMESTAMP_TO_MILLIS(__time), "count", n FROM $name},
		"rolled up to the $unit");
	same_rows(
		$node,
		"SELECT to_char(since, $iso), to_char(until, $iso) FROM druid.batches WHERE contract = '$name'",
		qq{SELECT "start", "end" FROM sys.segments WHERE datasource = '$name'},
		"a bucket of a $unit is a segment");
}

is($node->sql("SELECT string_agg(DISTINCT state, ',') FROM druid.batches"),
	'verified', 'Druid read the very rows that were counted');

done_testing;
