# Each of the four signatures is planted in Druid with plain specs. It must be
# found where it began, and its fix must work.
use strict;
use warnings;
use JSON::PP;
use PgDruid::Pipeline qw(batch_spec inline_input run_all);
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create;

my $count = { type => 'count', name => 'n' };
my $qty = { type => 'longSum', name => 'qty', fieldName => 'qty' };
my $amount = { type => 'doubleSum', name => 'amount', fieldName => 'amount' };
my $shop = { type => 'long', name => 'shop' };
my %sound = (dimensions => [ 'region', $shop ], metrics => [ $count, $qty, $amount ]);
my $as_number = sub { (select => "(extract(epoch FROM ts) * $_[0])::bigint AS ts, region, shop, qty, amount") };
my $millis = { column => 'ts', format => 'millis' };

# Two days are loaded, then two more. "early" or "late" says how that spec was
# wrong; the contract is adopted from the late one. "finds" is all that is found.
my %cases = (
	healthy => { finds => '' },
	compacted => { finds => '' },
	retyped => {
		early => { dimensions => [qw(region shop)] },
		finds => 'column_type_mismatch shop 03-01'
	},
	stringly => {
		late => { dimensions => [qw(region shop)] },
		finds => 'column_type_mismatch shop 03-03'
	},
	fraction => {
		late => { metrics => [ $count, $qty, { %$amount, type => 'longSum' } ] },
		finds => 'column_type_mismatch amount 03-03'
	},
	unlisted => {
		late => { dimensions => [$shop] },
		finds => 'silent_drop_on_missing_dimension region 03-03'
	},
	absent => {
		early => { select => 'ts, region AS area, shop, qty, amount' },
		finds => 'silent_drop_on_missing_dimension region 03-01'
	},
	was_count => {
		early => { metrics => [ $count, { type => 'count', name => 'qty' }, $amount ] },
		finds => 'rollup_aggregation_mismatch qty 03-01'
	},
	was_sum => {
		early => { metrics => [ +{ %$qty, name => 'n' }, $qty, $amount ] },
		finds => 'rollup_aggregation_mismatch n 03-01'
	},
	was_max => {
		early => { metrics => [ $count, $qty, { %$amount, type => 'doubleMax' } ] },
		finds => 'rollup_aggregation_mismatch amount 03-01'
	},
	seconds => { late => { $as_number->(1), time => $millis }, finds => 'timestamp_format_shift ts 03-03' },
	micros => {
		late => { $as_number->(1_000_000), time => $millis },
		finds => 'timestamp_format_shift ts 03-03'
	},
	thrown => {
		late => { $as_number->(1), time => $millis, granularity => { intervals => ['2026-03-03/2026-03-05'] } },
		finds => 'timestamp_format_shift ts 03-03'
	});
my %name = map { $_ => $druid->unique_name("dx_$_") } keys %cases;

# The traffic jumps tenfold on the third day, which is no fault.
$node->sql(<<~"SQL") for values %name;
	CREATE TABLE $_ AS
	SELECT timestamptz '2026-03-01Z' + n / 3 * interval '1 day' + n % 3 * interval '1 second' AS ts,
		(ARRAY['eu', 'us'])[1 + n % 2] AS region, 1 AS shop, (2 + n) * (1 + n / 6 * 9) AS qty, n + 0.25::float8 AS amount
	FROM generate_series(0, 11) n;
	SQL

sub spec_for
{
	my ($case, $when) = @_;
	my %parts = (%sound, select => '*', %{ $cases{$case}{$when} // {} });
	my $side = $when eq 'early' ? '<' : '>=';
	my $rows = "SELECT $parts{select} FROM $name{$case} t WHERE t.ts $side '2026-03-03'";
	return batch_spec($name{$case}, inline_input($node, $rows), %parts);
}

sub found
{
	my ($case) = @_;
	return $node->sql("SELECT signature || ' ' || column_name || to_char(since, ' MM-DD') FROM druid_diagnose('$name{$case}')");
}

sub differences
{
	my ($case) = @_;
	return $node->sql("SELECT count(*) FROM druid_verify('$name{$case}') WHERE NOT ok");
}

my @cases = sort keys %cases;
for my $when (qw(early late))
{
	run_all(map { spec_for($_, $when) } @cases);
}
run_all(
	{
		type => 'compact',
		dataSource => $name{compacted},
		ioConfig => { type => 'compact', inputSpec => { type => 'interval', interval => '2026-03-01/2026-04-01' } },
		granularitySpec => { segmentGranularity => 'MONTH' }
	});
poll('the compacted segment',
	sub { @{ $druid->native({ queryType => 'segmentMetadata', dataSource => $name{compacted}, intervals => ['2026/2027'] }) } == 1 });

for my $case (@cases)
{
	$node->sql("SELECT druid_adopt('$name{$case}', refresh => '0')");
	is(found($case), $cases{$case}{finds}, "$case: " . ($cases{$case}{finds} || 'no finding'));
	note $node->sql("SELECT location, evidence, fix FROM druid_diagnose('$name{$case}')");
}
is(differences($_), 0, "$_: druid_verify agrees") for qw(healthy compacted);
is( $node->sql("SELECT column_name, measure, postgres, druid FROM druid_verify('$name{absent}', '2026-03-02', '2026-03-03') WHERE NOT ok"),
	"region|values|3|0\nregion|checksum|10732|0", 'druid_verify shows a dimension that is null in Druid');
ok(differences($_), "$_: druid_verify disagrees") for qw(retyped fraction was_count was_sum was_max seconds);

my @faulty = grep { $cases{$_}{finds} } @cases;
$node->sql($node->sql("SELECT fix FROM druid_diagnose('$name{$_}')")) for @faulty;
for my $case (@faulty)
{
	$node->sql("SELECT druid_wait('$name{$case}')");
	my $datasource = $node->sql("SELECT datasource FROM druid.status WHERE name = '$name{$case}'");
	same_rows(
		$node,
		"SELECT extract(epoch FROM ts::date)::bigint * 1000, region, shop, count(*), sum(qty), sum(amount)
			FROM $name{$case} GROUP BY 1, 2, 3",
		"SELECT TIMESTAMP_TO_MILLIS(__time), region, shop, SUM(n), SUM(qty), SUM(amount) FROM $datasource GROUP BY 1, 2, 3",
		"$case: after its fix, Druid equals the table",
		eventually => 1);
	is(found($case) . differences($case), '0', "$case: and nothing more is found");
}

done_testing;
