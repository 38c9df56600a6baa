# The zone and calendar of Druid's JVM shift no time: JDBC is given only numbers.
use strict;
use warnings;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
$druid->restart(time_zone => 'Asia/Shanghai');
is($druid->call(GET => $druid->overlord . '/status/properties')->{'user.timezone'},
	'Asia/Shanghai', 'Druid is not in UTC');

my $node = PgDruid::Node->create;
my $table = $druid->unique_name('shanghai');

# Shanghai had local mean time until 1901, and summer time in 1988.
$node->sql(<<~"SQL");
	CREATE TABLE $table AS
	SELECT t, t::date AS d, t AS plain, t AT TIME ZONE 'UTC' AS zoned, t::time AS clock,
		tstzrange(t AT TIME ZONE 'UTC', NULL) AS span
	FROM unnest('{0001-01-01, 1582-10-10, 1900-01-01, 1988-04-17 02:30, 2024-01-10 23:59:59.999}'::timestamp[]) t;
	SELECT druid_pin('$table', time_column => 't');
	SELECT druid_evolve('$table');
	SELECT druid_wait('$table');
	SQL
same_rows(
	$node, <<~"OURS", <<~"THEIRS", 'every time is as in PostgreSQL');
	SELECT (extract(epoch FROM t) * 1e3)::bigint, (extract(epoch FROM d) * 1e3)::bigint,
		(extract(epoch FROM plain) * 1e6)::bigint, (extract(epoch FROM zoned) * 1e6)::bigint,
		(extract(epoch FROM clock) * 1e6)::bigint, span::text
	FROM $table
	OURS
	SELECT TIMESTAMP_TO_MILLIS(__time), d, plain, zoned, clock, span FROM $table
	THEIRS
is($node->sql("SELECT string_agg(DISTINCT state, ',') FROM druid.batches"),
	'verified', 'Druid read the very rows that were counted');

done_testing;
