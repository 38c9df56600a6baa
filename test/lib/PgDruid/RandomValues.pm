# Random awkward values for a database of some encoding, each with what Druid
# must hold of it. The seed alone decides them.
#
# A value is [ SQL, expected ], where expected is JSON text, or BAD if Druid
# cannot hold the value. SQL is in the database's encoding.
package PgDruid::RandomValues;

use strict;
use warnings FATAL => 'all';

use Encode qw(encode);
use List::Util qw(any pairs);
use Math::BigFloat;
use Math::BigInt;
use PgDruid::Values qw(BAD literal);

my @ascii = map { ord } split //, qq{abu .,'"\\/[]{}\$?:%\t\n\r\x01\x1f\x7f};
my @rare = (0xFDD0, 0xFFFE, 0xFFFF, 0xFEFF, 0x2028, 0x1F600, 0x10FFFF);

# Perl's name for it, some of its characters, and bytes that stand for none.
my %encodings = (
	UTF8 => [ 'utf8', [ 0xE9, 0x65E5, 0xD7FF, 0xE000, @rare ], [] ],
	SQL_ASCII => [ 'utf8', [ 0xE9, @rare ], [ "\xff", "\xed\xa0\xbd", "\xc0\x80", "\xf0\x9f", "\xf4\x90\x80\x80" ] ],
	LATIN1 => [ 'latin1', [ 0x85, 0xA0, 0xE9, 0xFF ], [] ],
	WIN1252 => [ 'cp1252', [ 0xE9, 0x20AC ], [ "\x81", "\x9d" ] ],
	EUC_JP => [ 'euc-jp', [ 0x65E5, 0x8868, 0xFF71 ], ["\xf5\xa1"] ]);

my @lone_surrogates = ('\ud83d ', '\uDE00', '\ude00\ud83d ', '\uD83D\uD83D\uDE00', '\ud83d\\\\ude00', '\udbff\n');
my @json_numbers = (
	qw(0 -0 -0.0 1.50 1E+2 1e-400 1e300 -1e400 1e-99999 1e999999 9223372036854775807),
	qw(9223372036854775808 -9223372036854775808 -9223372036854775809),
	'0.' . '3' x 1200, '7' x 1200);

# SQL that a database needs for those of the types that are not built in.
sub create_types
{
	return <<~'SQL';
		CREATE DOMAIN doc AS json;
		CREATE DOMAIN tags AS text[];
		CREATE TYPE boxed AS (label text, doc doc);
		CREATE TYPE mood AS ENUM ('', 'null', 'so "so"');
		SQL
}

sub encodings
{
	my @names = sort keys %encodings;
	return @names;
}

sub new
{
	my ($class, $seed, $encoding) = @_;
	return bless { state => $seed * 7919 + unpack('%32C*', $encoding), encoding => $encoding }, $class;
}

sub _number
{
	my ($self, $below) = @_;
	$self->{state} = ($self->{state} * 48271 + 11) % 2147483647;
	return int($self->{state} / 16) % $below;
}

sub _pick
{
	my ($self, @choices) = @_;
	return $choices[ $self->_number(scalar @choices) ];
}

sub _one_in
{
	my ($self, $n) = @_;
	return $self->_number($n) == 0;
}

sub _digits
{
	my ($self, $most) = @_;
	return $self->_pick('', '-') . join '', 1 + $self->_number(9), map { $self->_number(10) } 1 .. $self->_number($most);
}

sub _escape
{
	my ($code) = @_;
	return sprintf '\u%04x', $code if $code < 0x10000;
	return sprintf '\u%04X\u%04x', 0xD7C0 + ($code >> 10), 0xDC00 + ($code & 0x3FF);
}

# Its bytes and its code, which is undefined if it has no UTF-8 form.
sub _character
{
	my ($self) = @_;
	my ($name, $codes, $undefined) = @{ $encodings{ $self->{encoding} } };

	return ($self->_pick(@$undefined), undef) if @$undefined && $self->_one_in(30);
	my $code = $self->_pick($self->_one_in(3) ? @$codes : @ascii);
	return (encode($name, chr $code), $code);
}

# Its bytes, and what is expected.
sub _text
{
	my ($self, $times) = @_;
	my @characters = map { [ $self->_character ] } 1 .. $self->_number(6);

	$times //= $self->_one_in(40) ? 600 : 1;
	return (join('', map { $_->[0] } @characters) x $times,
		(any { !defined $_->[1] } @characters) ? BAD : '"' . join('', map { _escape($_->[1]) } @characters) x $times . '"');
}

# JSON is made as a hash: its text; what Druid has of that as json and as jsonb;
# whether Druid cannot hold it (bad), and whether jsonb cannot (no_jsonb).
sub _joined
{
	my (@parts) = @_;
	my %whole = (text => '', json => '', jsonb => '');

	for my $part (map { ref $_ ? $_ : { text => $_, json => $_, jsonb => $_ } } @parts)
	{
		$whole{$_} .= $part->{$_} // '' for qw(text json jsonb);
		$whole{$_} ||= $part->{$_} for qw(bad no_jsonb);
	}
	return \%whole;
}

sub _json_character
{
	my ($self) = @_;
	my ($bytes, $code) = $self->_character;

	return { text => $bytes, bad => 1 } unless defined $code;
	return { text => $self->_pick(@lone_surrogates), bad => 1, no_jsonb => 1 } if $self->_one_in(15);
	return '\\\\ud83d' if $self->_one_in(20);
	return { %{ _joined('\u0000') }, no_jsonb => 1 } if $self->_one_in(20);
	return { %{ _joined(_escape($self->_pick(@rare))) }, no_jsonb => $self->{encoding} ne 'UTF8' }
	  if $self->_one_in(30);

	my $escaped = _joined(_escape($code));
	return { %$escaped, text => $bytes } if $bytes !~ /["\\\x00-\x1f]/ && !$self->_one_in(4);
	return { %$escaped, no_jsonb => $code > 127 && $self->{encoding} eq 'SQL_ASCII' };
}

sub _json_string
{
	my ($self) = @_;
	return _joined('"', (map { $self->_json_character } 1 .. $self->_number(5)), '"');
}

sub _unless_overflowing
{
	my ($number) = @_;
	my $fits = $number =~ /^-?\d+$/ ? _is_long($number) : abs($number) < 9**9**9;
	return $fits ? $number : qq{"$number"};
}

sub _json_number
{
	my ($self) = @_;
	my $text = $self->_one_in(2) ? $self->_digits(22) : $self->_pick(@json_numbers);
	my $no_jsonb = $text =~ /e-?\d{5}/;

	return {
		text => $text,
		json => _unless_overflowing($text),
		jsonb => $no_jsonb ? '' : _unless_overflowing(Math::BigFloat->new($text)->bstr),
		no_jsonb => $no_jsonb
	};
}

sub _json_object
{
	my ($self, $depth) = @_;
	my @members;

	for my $i (1 .. $self->_number(3))
	{
		# Each key is a column in Druid, which takes time to write.
		my $key = $i == 1 && $self->_one_in(4) ? $self->_json_string : _joined(qq{"$i"});

		$key->{bad} ||= $key->{text} =~ /\\u0000/;
		push @members, _joined($key, ':1') if $self->_one_in(6);
		push @members, _joined($key, $self->_pick(':', " :\n\t"), $self->_json($depth - 1));
	}
	return _list('{', '}', @members);
}

sub _list
{
	my ($opening, $closing, @items) = @_;
	my (undef, @separated) = map { (',', $_) } @items;
	return _joined($opening, @separated, $closing);
}

sub _json
{
	my ($self, $depth) = @_;
	my $kind = $self->_number($depth > 0 ? 6 : 4);

	return $self->_json_string if $kind < 2;
	return $self->_json_number if $kind == 2;
	return _joined($self->_pick(qw(true false null))) if $kind == 3;
	return _list('[', ']', map { $self->_json($depth - 1) } 1 .. $self->_number(4)) if $kind == 4;
	return $self->_json_object($depth);
}

sub _document
{
	my ($self) = @_;
	return $self->_json_object(2) unless $self->_one_in(12);

	my $depth = $self->_pick(70, 490, 501, 3000);
	return { %{ _joined('[' x $depth . ']' x $depth) }, bad => $depth > 500, deep => $depth > 500 };
}

sub _jsonb_document
{
	my ($self) = @_;
	my $document = $self->_document;
	return $document->{no_jsonb} ? $self->_jsonb_document : $document;
}

sub _expected
{
	my ($document, $form) = @_;
	return $document->{bad} ? BAD : $document->{ $document->{no_jsonb} ? 'json' : $form };
}

sub _as_is
{
	my ($number) = @_;
	return [ literal($number), $number =~ /\d/ ? $number : qq{"$number"} ];
}

sub _real
{
	my ($self, $exponents, @extremes) = @_;
	return _as_is($self->_pick(qw(NaN Infinity -Infinity -0.0), @extremes)) if $self->_one_in(2);
	return _as_is($self->_digits(17) =~ s/(\d)/0.$1/r . 'e' . ($self->_number(2 * $exponents) - $exponents));
}

sub _single
{
	my ($self) = @_;
	my ($sql, $expected) = @{ $self->_real(37, qw(1e-45 3.4028234e38)) };
	return [ $sql, $expected =~ /\d/ ? sprintf('%.17e', unpack 'f', pack 'f', $expected) : $expected ];
}

# Days since 1970, up to the last one that the type has.
sub _days
{
	my ($self, $most) = @_;
	return $self->_pick(-2440588, -719163, -141428, -1, $most, $self->_number($most + 2440588) - 2440588);
}

sub _date
{
	my ($self) = @_;
	my $days = $self->_days(2145042905);

	return [ $self->_pick(q{'infinity'}, q{'-infinity'}), BAD ] if $self->_one_in(10);
	return [ "date 'epoch' + $days", $days * 86_400_000 ];
}

sub _timestamp
{
	my ($self) = @_;
	my ($days, $micros) = ($self->_days(106762939), $self->_number(1_000_000));
	my $since_1970 = Math::BigInt->new($days) * 86_400_000_000 + $micros;

	return [ $self->_pick(q{'infinity'}, q{'-infinity'}), BAD ] if $self->_one_in(10);
	return [ "timestamp 'epoch' + interval '$days days $micros us'", _is_long($since_1970) ? "$since_1970" : BAD ];
}

sub _is_long
{
	my ($digits) = @_;
	my $limit = Math::BigInt->new(2)**63;
	return $limit > $digits && -$limit <= $digits;
}

sub _string
{
	my ($self, $times) = @_;
	my ($bytes, $expected) = $self->_text($times);
	return [ literal($bytes), $expected ];
}

sub _among
{
	my (@texts) = @_;
	return sub {
		my $text = $_[0]->_pick(@texts);
		return [ literal($text), '"' . $text =~ s/(["\\])/\\$1/gr . '"' ];
	};
}

my @scalars = (
	boolean => sub { $_[0]->_pick([ 'true', 1 ], [ 'false', 0 ]) },
	smallint => sub { _as_is($_[0]->_pick(-32768, 32767, $_[0]->_digits(4))) },
	integer => sub { _as_is($_[0]->_pick(-2147483648, 2147483647, $_[0]->_digits(9))) },
	bigint => sub { _as_is($_[0]->_pick(qw(-9223372036854775808 9223372036854775807), $_[0]->_digits(18))) },
	real => \&_single,
	float8 => sub { $_[0]->_real(307, qw(5e-324 -1.7976931348623157e308)) },
	'numeric(18)' => sub { $_[0]->_one_in(8) ? [ q{'NaN'}, BAD ] : _as_is($_[0]->_digits(18)) },
	'numeric(15,2)' => sub { _as_is($_[0]->_pick('NaN', $_[0]->_digits(13) . '.07')) },
	numeric => _among(qw(NaN Infinity -Infinity 0), '1' . '0' x 2000, '-0.' . '0' x 2000 . '1'),
	money => _among(qw(-92233720368547758.08 92233720368547758.07 0.1)),
	text => \&_string,
	'varchar(40)' => sub { $_[0]->_string(1) },
	name => sub { $_[0]->_string(1) },
	'char(9)' => _among('', ' a', '"\\'),
	mood => _among('', 'null', 'so "so"'),
	bytea => sub {
		my $hex = join '', map { $_[0]->_pick(qw(00 5c eda0bd ff)) } 1 .. $_[0]->_number(4);
		return [ "'\\x$hex'", qq{"$hex"} ];
	},
	date => \&_date,
	time => sub { $_[0]->_pick([ q{'24:00'}, 86_400_000_000 ], [ q{'00:00:00.000001'}, 1 ]) },
	timestamp => \&_timestamp,
	timestamptz => \&_timestamp,
	interval => _among('-178000000 years', '1 mon -1 days +00:00:00.000001'),
	uuid => _among('00000000-0000-0000-0000-000000000000'),
	inet => _among('::/0', '::ffff:1.2.3.4/128'),
	varbit => _among('', '0010'),
	numrange => _among('empty', '(,)', '[-Infinity,NaN]'),
	point => _among('(NaN,-Infinity)', '(1e+308,5e-324)'),
	tsvector => _among('', q{'a':1}));

sub _array
{
	my ($self, $type, $make) = @_;
	my @elements = map { $self->_one_in(6) ? [ 'NULL', 'null' ] : $self->$make } 1 .. $self->_number(4);
	my $sql = 'ARRAY[' . join(', ', map { "($_->[0])::$type" } @elements) . "]::$type\[]";

	return [ "ARRAY[$sql]", BAD ] if @elements && $self->_one_in(12);
	return [ $sql, (any { $_->[1] eq BAD } @elements) ? BAD : '[' . join(',', map { $_->[1] } @elements) . ']' ];
}

sub _array_of
{
	my ($type, $make) = @_;
	return [ "$type\[]", sub { $_[0]->_array($type, $make) } ];
}

sub _alone
{
	my ($value) = @_;
	return [ "ARRAY[$value->[0]]", $value->[1] eq BAD ? BAD : "[$value->[1]]" ];
}

sub _documents
{
	my ($self, $make) = @_;
	my @documents = map { $self->$make } 0 .. $self->_number(2);
	return [ 'ARRAY[' . join(', ', map { literal($_->{text}) } @documents) . ']', _expected(_list('[', ']', @documents), 'jsonb') ];
}

sub _boxed
{
	my ($self) = @_;
	my ($bytes, $label) = $self->_text(1);
	my $document = $self->_document;

	return [
		sprintf('ROW(%s, %s)::boxed', literal($bytes), literal($document->{text})),
		$label eq BAD ? BAD : _expected(_joined(qq({"label":$label,"doc":), $document, '}'), 'jsonb')
	];
}

sub _whole_document
{
	my ($make, $form) = @_;
	return sub {
		my $document = $_[0]->$make;
		return [ literal($document->{text}), _expected($document, $form) ];
	};
}

my @columns = (
	(map { ($_, _array_of(@$_)) } pairs @scalars),
	[ int2vector => _among('', '1 -2') ],
	[ 'tags[]', sub { $_[0]->_pick([ q{'{"{a,b}","{}"}'}, '["{a,b}","{}"]' ], [ q{'{}'}, '[]' ]) } ],
	[ json => _whole_document(\&_document, 'json') ],
	[ doc => _whole_document(\&_document, 'json') ],
	[ jsonb => _whole_document(\&_jsonb_document, 'jsonb') ],
	[ 'json[]', sub { $_[0]->_documents(\&_document) } ],
	[ 'doc[]', sub { $_[0]->_documents(\&_document) } ],
	[ 'jsonb[]', sub { $_[0]->_documents(\&_jsonb_document) } ],
	[ boxed => \&_boxed ],
	[ 'boxed[]', sub { _alone($_[0]->_boxed) } ]);

# The types of a table's columns.
sub types
{
	return map { $_->[0] } @columns;
}

# A value for each of those.
sub row
{
	my ($self) = @_;
	return map { $self->_one_in(12) ? [ 'NULL', 'null' ] : $_->[1]->($self) } @columns;
}

# SQL for a json document, and what is expected at its paths $.s and $.j.
sub with_paths
{
	my ($self) = @_;
	my ($string, $object, $other) = ($self->_json_string, $self->_json_object(1), $self->_document);
	my $document = _joined('{"s":', $string, ',"j":', $object, ',"other":', $other, '}');

	return (literal($document->{text}),
		map { $document->{no_jsonb} || $other->{deep} ? BAD : _expected($_, 'jsonb') } $string, $object);
}

1;
