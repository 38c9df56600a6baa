# A legal name of a column or table arrives as it is, or is refused at the pin.
use strict;
use warnings;
use Encode qw(decode encode);
use JSON::PP;
use PgDruid::Test;
use PgDruid::Values qw(literal scan);
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create;

sub quoted
{
	my ($name) = @_;
	return '"' . ($name =~ s/"/""/gr) . '"';
}

# Each ASCII character, and some others, alone and within a name.
my @characters = ((grep { !/[[:alnum:],\n\r]/ } map { chr } 1 .. 127),
	map { encode('UTF-8', chr) } 0x85, 0xa0, 0xe9, 0x2028, 0xfeff, 0x1f642);
my @names = (
	(map { ($_, "a${_}b") } @characters),
	' lead', 'trail ', "\ttab", 'net (EUR)', 'größe', 'Case', 'case', 'select', 'source', '1', '$.x', '::int',
	'--', '/*', '$$', '\\u0041', '<x>', '__TIME', '__time_', 'input_1', 'meta.smoosh', 'a.__values',
	'n' x 63, 'é' x 31);

# A name is used in another way for each of these.
my %kinds = (
	text => { type => 'text', value => sub { literal("v$_[0]") }, want => sub { "v$_[0]" } },
	array => { type => 'int[]', value => sub { "'{$_[0]}'" }, want => sub { [ $_[0] ] } },
	json => { type => 'jsonb', value => sub { qq('{"n": $_[0]}') }, want => sub { { n => $_[0] } } },
	metric => { type => 'int', value => sub { $_[0] }, want => sub { $_[0] } });

for my $kind (sort keys %kinds)
{
	my $table = $druid->unique_name($kind);
	my $columns = join ', ', map { quoted($_) . " $kinds{$kind}{type}" } @names;
	my $values = join ', ', map { $kinds{$kind}{value}->($_) } 0 .. $#names;
	my $metrics = JSON::PP->new->latin1->encode([ map { { type => 'longSum', fieldName => $_ } } @names ]);

	$node->sql(<<~"SQL");
		CREATE TABLE $table ("the time?" timestamptz, $columns);
		INSERT INTO $table VALUES ('2024-01-10Z', $values);
		SELECT druid_pin('$table', metrics => @{[ literal($kind eq 'metric' ? $metrics : undef) ]});
		SELECT druid_evolve('$table');
		SQL
}

my @tables = map { $druid->unique_name($_) } 'with space', "größe\xe2\x80\xa8", q{a"b'c\\d}, '%?#&+;=', 'a.b:c*', '_2024Z';
$node->sql('CREATE SCHEMA "odd schema?"');
for my $table (@tables)
{
	my $name = '"odd schema?".' . quoted($table);
	$node->sql(<<~"SQL");
		CREATE TABLE $name AS SELECT timestamptz '2024-01-10Z' AS "__time", 7 AS n;
		SELECT druid_evolve(druid_pin(@{[ literal($name) ]}));
		SQL
}
my $longest = $druid->unique_name('x' x 119);
$node->sql(<<~"SQL");
	CREATE TABLE plain AS SELECT timestamptz '2024-01-10Z' AS t, 7 AS n;
	SELECT druid_evolve(druid_pin('plain', datasource => '$longest'));
	SQL

# Names go to Druid in UTF-8, whatever the database keeps.
local $ENV{PGCLIENTENCODING} = 'UTF8';
my $latin = $druid->unique_name('café');
$node->sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
$node->install('latin');
$node->sql(<<~"SQL", 'latin');
	CREATE TABLE $latin AS SELECT timestamptz '2024-01-10Z' AS t, 7 AS "größe?", ARRAY[1] AS "é";
	SELECT druid_evolve(druid_pin('$latin'));
	SQL

for my $name ('a,b', "a\nb", "a\rb", '__time', 'index.drd', 'metadata.drd')
{
	like(
		$node->error(<<~"SQL"), qr/cannot be a dimension.*HINT: .*exclude/s, 'column ' . encode_json([$name]));
		BEGIN;
		CREATE TABLE refused (t timestamptz, @{[ quoted($name) ]} text);
		SELECT druid_pin('refused');
		SQL
}
for my $name ('.hidden', 'a/b', "a\tb", "a\xc2\x85b", "a\xee\x80\x80b", 'a🙂', "x$longest")
{
	like(
		$node->error("SELECT druid_pin('plain', name => 'other', datasource => " . literal($name) . ')'),
		qr/cannot name a datasource/,
		'datasource ' . JSON::PP->new->ascii->encode([ decode('UTF-8', $name) ]));
}

for my $kind (sort keys %kinds)
{
	my $table = $druid->unique_name($kind);

	$node->sql("SELECT druid_wait('$table')");
	is_deeply(
		[ scan($table) ],
		[
			{
				__time => 1704844800000,
				$kind eq 'metric' ? (count => 1) : (),
				map { decode('UTF-8', $names[$_]) => $kinds{$kind}{want}->($_) } 0 .. $#names
			}
		],
		"$kind: each of " . @names . ' names has its own value');
}

for my $table (@tables, $longest)
{
	$node->sql('SELECT druid_wait(' . literal($table eq $longest ? 'plain' : $table) . ')');
	is_deeply([ scan($table) ], [ { __time => 1704844800000, n => 7 } ], "datasource $table");
}

$node->sql("SELECT druid_wait('$latin')", 'latin');
is_deeply(
	[ scan($latin) ],
	[ { __time => 1704844800000, "gr\xf6\xdfe?" => 7, "\xe9" => [1] } ],
	'names in a LATIN1 database');

done_testing;
