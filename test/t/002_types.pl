# Every common type arrives exactly, or as a string. What Druid cannot hold is
# null there, and is counted in an alert.
use strict;
use warnings;
use PgDruid::Test;
use PgDruid::Values qw(BAD check_values create_values);
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create;

# A type whose values arrive as the text that they were given in.
sub as_text
{
	my ($type, @inputs) = @_;
	return [ $type, 'STRING', map { $_ => '"' . s/(["\\])/\\$1/gr . '"' } @inputs ];
}

sub as_is
{
	my ($type, $in_druid, @inputs) = @_;
	return [ $type, $in_druid, map { $_ => $_ } @inputs ];
}

my @not_finite = map { $_ => qq{"$_"} } qw(NaN Infinity -Infinity);
my $nested = 'COMPLEX<json>';

my @numbers = (
	[ 'boolean', 'LONG', true => 1, false => 0 ],
	as_is('smallint', 'LONG', -32768, 0, 32767),
	as_is('integer', 'LONG', -2147483648, 2147483647),
	as_is('bigint', 'LONG', qw(-9223372036854775808 9223372036854775807 9007199254740993)),
	[ 'real', 'FLOAT', '0.1' => '0.1', '3.4028235e38' => '3.4028235e38', '1e-45' => '1.4e-45', @not_finite ],
	[ 'double precision', 'DOUBLE', '0.1' => '0.1', '5e-324' => '4.9e-324',
		'-1.7976931348623157e308' => '-1.7976931348623157e308', @not_finite ],
	[ 'numeric(18)', 'LONG', '-999999999999999999' => '-999999999999999999', NaN => BAD ],
	[ 'numeric(15,2)', 'DOUBLE', '0.5' => '0.5', '9999999999999.99' => '9999999999999.99', NaN => '"NaN"' ],
	as_text('numeric(19)', '9999999999999999999'),
	[ 'numeric(20,8)', 'STRING', '1e-8' => '"0.00000001"', '1.50' => '"1.5"' ],
	as_text('numeric', '123456789012345678901234567890.123456789', qw(0 NaN Infinity -Infinity)),
	[ 'money', 'STRING', '1234.5' => '"1234.5"', '-92233720368547758.08' => '"-92233720368547758.08"' ],
	[ 'positive', 'LONG', 7 => 7 ],
	as_text('oid', '4294967295'));
push @numbers, [ 'numeric(5,-2)', 'LONG', 12345 => 12300, -9999900 => -9999900 ],
  [ 'numeric(3,5)', 'DOUBLE', '0.00123' => '0.00123' ]
  if $node->sql('SHOW server_version_num') >= 150000;

my @strings = (
	as_text('text', '', ' ', 'null', 'NULL', q{a"b'c\\d}, 'größe 日本 🙂', '["a","b"]', 'a,b|c', 'x' x 100_000),
	[ 'varchar(9)', 'STRING', "a\tb\nc\x01" => '"a\tb\nc\u0001"', 'pad  ' => '"pad  "' ],
	[ 'char(5)', 'STRING', ab => '"ab"', '' => '""' ],
	as_text('name', 'pg_class'),
	as_text('"char"', 'r'),
	as_text('mood', 'ok', 'so so'),
	as_text('short_mood', 'ok'),
	[ 'bytea', 'STRING', '\x00ff' => '"00ff"', '' => '""' ],
	as_text('uuid', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'),
	as_text('inet', '10.0.0.1/32', '2001:db8::1/64'),
	as_text('cidr', '10.0.0.0/8'),
	as_text('macaddr', '08:00:2b:01:02:03'),
	as_text('bit(3)', '101'),
	as_text('varbit', '', '0011'),
	as_text('interval', '1 year 2 mons -3 days +04:05:06.789012'),
	as_text('timetz', '10:00:00.5+05:30'),
	as_text('int4range', '[1,5)', 'empty'),
	as_text('tstzrange', '["2024-01-10 10:00:00+00",infinity)'),
	as_text('int4multirange', '{[1,2),[5,7)}'),
	as_text('point', '(0.1,0.30000000000000004)'),
	as_text('tsvector', q{'a':1 'cat':2}),
	as_text('pg_lsn', '16/B374D848'),
	as_text('regclass', 'pg_class'));

my @times = (
	[ 'date', 'LONG', '2024-01-10' => 1704844800000, '1500-01-01' => -14831769600000,
		'0001-01-01' => -62135596800000, '4713-01-01 BC' => -210863520000000,
		'5874897-12-31' => 185331706992000000, infinity => BAD, '-infinity' => BAD ],
	[ 'time', 'LONG', '00:00' => 0, '23:59:59.999999' => 86399999999, '24:00' => 86400000000 ],
	[ 'timestamp', 'LONG', '2024-01-10 10:00:00.000001' => 1704880800000001,
		'0001-01-01' => -62135596800000000, '0001-12-31 BC' => -62135683200000000,
		'294276-12-31' => BAD, infinity => BAD ],
	[ 'timestamptz', 'LONG', '1969-12-31 23:59:59.999999Z' => -1, '2024-01-10 15:30+05:30' => 1704880800000000,
		'-infinity' => BAD ]);

my @arrays = (
	[ 'text[]', 'ARRAY<STRING>', '{b,a,NULL,b}' => '["b","a",null,"b"]', '{}' => '[]', '{NULL}' => '[null]',
		'{"",1,"\"","null"}' => '["","1","\"","null"]', '[5:5]={x}' => '["x"]', '{{a,b},{c,d}}' => BAD ],
	[ 'bigint[]', 'ARRAY<LONG>', '{9223372036854775807,NULL,-9223372036854775808}' =>
		  '[9223372036854775807,null,-9223372036854775808]', '{}' => '[]', '{1}' => '[1]' ],
	[ 'boolean[]', 'ARRAY<LONG>', '{t,f,NULL}' => '[1,0,null]' ],
	[ 'double precision[]', 'ARRAY<DOUBLE>', '{1,2}' => '[1.0,2.0]', '{1e19,0.1,NULL}' => '[1e19,0.1,null]',
		'{NaN,-Infinity,1}' => '["NaN","-Infinity",1.0]' ],
	[ 'real[]', 'ARRAY<DOUBLE>', '{0.5}' => '[0.5]' ],
	[ 'numeric[]', 'ARRAY<STRING>', '{1.50,NaN}' => '["1.5","NaN"]' ],
	[ 'numeric(5,2)[]', 'ARRAY<DOUBLE>', '{1.50,2}' => '[1.5,2.0]' ],
	[ 'money[]', 'ARRAY<STRING>', '{1.50}' => '["1.5"]' ],
	[ 'date[]', 'ARRAY<LONG>', '{1970-01-02}' => '[86400000]', '{1970-01-02,infinity}' => BAD ],
	[ 'bytea[]', 'ARRAY<STRING>', '{"\\\\x00ff"}' => '["00ff"]' ],
	[ 'mood[]', 'ARRAY<STRING>', '{ok,"so so"}' => '["ok","so so"]' ],
	[ 'positive[]', 'ARRAY<LONG>', '{1,2}' => '[1,2]' ],
	[ 'tags', 'ARRAY<STRING>', '{a}' => '["a"]' ],
	[ 'tags[]', 'ARRAY<STRING>', '{"{a,b}"}' => '["{a,b}"]' ],
	as_text('int2vector', '1 2'));

my @documents = (
	as_is('jsonb', $nested, '{"a":{"b":[1,"x",null,{"c":1.5}]},"größe":9223372036854775807}',
		'[[1],[2]]', qw([] {} 7 1.5 "text" "" "7" null)),
	as_is('json', $nested, '{"b": 1,  "a": [true, false]}', '"a\u0000b"', 'true'),
	[ 'jsonb', $nested, '{"n":[9223372036854775808,1.5]}' => '{"n":["9223372036854775808",1.5]}',
		'-9223372036854775809' => '"-9223372036854775809"', '[' x 3000 . ']' x 3000 => BAD ],
	[ 'json', $nested, '{"1e400\\"":1e400}' => '{"1e400\\"":"1e400"}', '"' . '[' x 300 . '"' => '"' . '[' x 300 . '"' ],
	[ 'json', $nested, '{"a":"half\ud83d"}' => BAD, '{"\ude00":1}' => BAD, '["\ude00\ud83d"]' => BAD,
		'["\ud83d","\ude00"]' => BAD, map { $_ => $_ } '{"\uD83D\ude00":"\\\\ud83d"}' ],
	[ 'json[]', $nested, '{"{\"a\":1e2}"}' => '[{"a":100}]', '{"{\"a\":1e999999}"}' => '[{"a":"1e999999"}]',
		'{"\"\\\\ud83d\""}' => BAD ],
	[ 'jsonb[]', $nested, '{"{\"a\":1}",2}' => '[{"a":1},2]' ],
	[ 'place', $nested, '(Oslo,7,2024-01-10)' => '{"city":"Oslo","n":7,"since":"2024-01-10"}',
		'(,,)' => '{"city":null,"n":null,"since":null}' ],
	[ 'place[]', $nested, '{"(Oslo,7,)"}' => '[{"city":"Oslo","n":7,"since":null}]' ]);

# No setting of the database or of Druid's role may change a value.
$node->sql(<<~'SQL');
	CREATE TYPE mood AS ENUM ('ok', 'so so');
	CREATE DOMAIN short_mood AS mood CHECK (VALUE = 'ok');
	CREATE DOMAIN whole AS int;
	CREATE DOMAIN positive AS whole CHECK (VALUE > 0);
	CREATE DOMAIN tags AS text[];
	CREATE TYPE place AS (city text, n int, since date);
	ALTER DATABASE postgres SET DateStyle = 'German';
	ALTER DATABASE postgres SET TimeZone = 'America/Caracas';
	ALTER DATABASE postgres SET extra_float_digits = -5;
	ALTER ROLE druid_reader SET IntervalStyle = iso_8601;
	ALTER ROLE druid_reader SET bytea_output = escape;
	ALTER ROLE druid_reader SET quote_all_identifiers = on;
	SQL

my %families = (
	numbers => \@numbers,
	strings => \@strings,
	times => \@times,
	arrays => \@arrays,
	documents => \@documents);
create_values($node, $druid->unique_name($_), $families{$_}) for sort keys %families;

# Druid reads UTF-8, whatever the database keeps.
my %encodings = (
	LATIN1 => [ as_text('text', 'größe'), [ 'text[]', 'ARRAY<STRING>', '{é}' => '["é"]' ] ],
	EUC_JP => [ as_text('text', '日本'), as_is('jsonb', $nested, '{"日":"本"}') ]);
for my $encoding (sort keys %encodings)
{
	local $ENV{PGCLIENTENCODING} = 'UTF8';
	$node->sql(qq{CREATE DATABASE "$encoding" ENCODING '$encoding' TEMPLATE template0});
	$node->install($encoding);
	create_values($node, $druid->unique_name(lc $encoding), $encodings{$encoding}, $encoding);
}

# In these two, a database can hold bytes that stand for no character.
my %unreadable = (SQL_ASCII => "gr\xf6\xdfe", WIN1252 => "a\x81b");
for my $encoding (sort keys %unreadable)
{
	local $ENV{PGCLIENTENCODING} = $encoding;
	my $bytes = $unreadable{$encoding};

	$encodings{$encoding} = [
		[ 'text', 'STRING', $bytes => BAD, $encoding eq 'WIN1252' ? "\x80" : '€' => '"€"' ],
		[ 'text[]', 'ARRAY<STRING>', "{$bytes}" => BAD, '{a}' => '["a"]' ] ];
	$node->sql(qq{CREATE DATABASE "$encoding" ENCODING '$encoding' TEMPLATE template0});
	$node->install($encoding);
	create_values($node, $druid->unique_name(lc $encoding), $encodings{$encoding}, $encoding);
}

check_values($node, $druid->unique_name($_), $families{$_}) for sort keys %families;
check_values($node, $druid->unique_name(lc), $encodings{$_}, $_) for sort keys %encodings;

done_testing;
