# Gives each hand-written parser mutations of test/fuzz/corpus.json. None may
# crash, raise an internal error, use memory out of proportion to its input, or
# disagree with PostgreSQL or with Druid's libraries.
#
#   PGD_SEEDS=1-10 PGD_ROUNDS=2000 PGD_TIME_LIMIT=7200 dev/test --sanitize fuzz
#
# With PGD_ROUNDS, CPU time is held to the same proportion as memory.
use strict;
use warnings;
use JSON::PP;
use List::Util qw(any uniq);
use PgDruid::Fuzz;
use PgDruid::Mutate qw(mutate stretcher);
use PgDruid::Test;
use Test::More;

my ($first, $last) = ($ENV{PGD_SEEDS} // '1') =~ /^(\d+)(?:-(\d+))?$/
  or BAIL_OUT('PGD_SEEDS is a number, or a range such as 1-40');
my $rounds = $ENV{PGD_ROUNDS} // 200;

my $json = JSON::PP->new->canonical->allow_nonref;
my $corpus = decode_json(PostgreSQL::Test::Utils::slurp_file('test/fuzz/corpus.json'));
my $node = PgDruid::Node->create(conf => "restart_after_crash = on\npg_druid.worker = off\n");
my $fuzz = PgDruid::Fuzz->new($node);

$node->sql(<<~'SQL');
	CREATE TABLE ev (id bigint PRIMARY KEY, ts timestamptz, region text, qty int, note text, tags text[], doc json);
	CREATE TABLE typed (timestamptz timestamptz, date date, time time, "numeric" numeric, int8 int8, float8 float8, bytea bytea);
	SQL

sub millis { my ($value) = @_; return "floor(extract(epoch FROM $value) * 1000)"; }
sub micros { my ($value) = @_; return "(extract(epoch FROM $value) * 1000000)::int8"; }

# Each is true if our answer is right, given the reference's. Undefined is a refusal.
sub same { my ($ours, $theirs) = @_; return ($ours // 'refused') eq ($theirs // 'refused'); }
sub same_if_both { my ($ours, $theirs) = @_; return !defined $ours || !defined $theirs || $ours eq $theirs; }
sub same_if_theirs { my ($ours, $theirs) = @_; return !defined $theirs || same($ours, $theirs); }
sub accepted_if_theirs { my ($ours, $theirs) = @_; return !defined $theirs || $ours eq 'true'; }

# We take the spaces around a pattern for no part of it.
sub same_if_trimmed { my ($ours, $theirs, $input) = @_; return !defined $ours || $input =~ /\A\s|\s\z/ || same($ours, $theirs); }

# Joda takes a pattern that has no field, but finds no time by it.
sub accepted_if_timed { my ($ours, $theirs, $input) = @_; return $input =~ s/'[^']*'?//gr !~ /[A-Za-z]/ || accepted_if_theirs($ours, $theirs); }

# Druid takes all of 20240331 for a year, where ISO 8601 has a date.
sub same_if_dashed { my ($ours, $theirs, $input) = @_; return $input =~ m{(^|/)\s*[0-9]{5}} || same_if_both($ours, $theirs); }

# No column has a NUL in its name.
sub same_names
{
	my ($ours, $theirs) = @_;
	my $sorted = sub { join "\0", sort grep { !/\0/ } @{ $json->decode(shift) } };
	return !defined $theirs || $sorted->($ours) eq $sorted->($theirs);
}

# PostgreSQL rounds to microseconds, where we cut.
my $cut = q{regexp_replace($1, '(:[0-9]+[.][0-9]{6})[0-9]+', '\1')};

# It guesses at what is not ISO 8601, such as 10:30.5, and is no reference for that.
my $clock = '[0-9]{2}(:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?)?|[0-9]{4}|[0-9]{6}';
my $date = '[0-9]{4,6}-[0-9]{2}-[0-9]{2}|[0-9]{8}';
my $iso = "substring($cut FROM '^(($date)([T ]($clock) ?(Z|UTC|[-+][0-9]{2}(:?[0-9]{2})?)?)?)\$')";
my %text_for = (timestamptz => $iso, date => $iso, time => $cut);

my $shallow = q{CASE WHEN NOT $1::jsonb @? 'strict $.**{64} ? (@.type() == "array" || @.type() == "object")' THEN $1::jsonb END};

# A parser in fuzz.c, its option and its examples; then any references, each with
# its parser, its option and how it is compared.
my @targets = (
	[ time => 'iso', 'iso', [ postgres => millis("${iso}::timestamptz"), \&same_if_both ], [ time => 'iso', \&same_if_dashed ] ],
	(map { [ time => $_, 'number' ] } qw(auto posix nano)),
	(map { [ time => $_, 'clock', [ time => $_, \&same_if_both ] ] } 'dd.MM.yyyy HH:mm:ss.SSSSSS'),
	[ pattern => 1_709_254_923_000, 'pattern', [ pattern => 1_709_254_923_000, \&same_if_trimmed ] ],
	[ part => 'format', 'pattern', [ format => '', \&accepted_if_timed ] ],
	[ interval => '', 'interval', [ interval => '', \&same_if_dashed ] ],
	[ part => 'intervals', 'interval', [ interval => '', \&accepted_if_theirs ] ],
	[ expression => '', 'expression', [ expression => '', \&same_names ] ],
	[ query => '', 'query', [ query => '', \&same_if_both ] ],
	[ json => '', 'json', [ postgres => $shallow, \&same ] ],
	(map { [ document => $_, 'json' ] } '', '$.a'),
	(map { [ $_ => '', $_ ] } qw(granularity name tree secrets path answer)),
	[ destination => 'a.example, *.b.example', 'host' ],
	[ trace => 'hush', 'trace' ],
	(map { [ topic => $_, 'topic' ] } qw(topic topicPattern)),
	(map { [ option => $_, 'url' ] } qw(overlord jdbc_url webhook)),
	(map { [ argument => $_, $_ ] } qw(input paths metrics tuning)),
	(map { [ spec => $_, 'spec' ] } qw(table files)));

# What Druid should get for a value of each type, which stands for VALUE.
my %in_druid = (
	timestamptz => micros('VALUE'),
	date => millis('VALUE'),
	time => micros('VALUE'),
	numeric => 'trim_scale(VALUE)',
	int8 => 'VALUE',
	float8 => 'VALUE',
	bytea => q{encode(VALUE, 'hex')});

sub values_of { my (@answers) = @_; return map { $_->{value} } @answers; }
sub shown { my ($text) = @_; return substr JSON::PP->new->ascii->allow_nonref->encode($text), 0, 3000; }

sub inputs_from
{
	my ($examples) = @_;
	my @examples = @{ $corpus->{$examples} };
	return uniq((map { ref ? $json->encode($_) : $_ } @examples), map { mutate(@examples) } 1 .. $rounds);
}

sub report
{
	my ($name, @faults) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	ok(!@faults, $name) or diag join "\n", @faults . ' faults, the shortest first:', grep { defined } (sort { length $a <=> length $b } @faults)[ 0 .. 4 ];
	return;
}

sub breakdowns
{
	my ($inputs, $answers) = @_;
	return map { "$answers->[$_]{fault}: " . shown($inputs->[$_]) } grep { $answers->[$_]{fault} } 0 .. $#$answers;
}

sub disagreements
{
	my ($agrees, $inputs, $ours, $theirs) = @_;
	return 'the reference took no input' unless any { defined } @$theirs;
	return map { sprintf '%s gives %s, not %s', map { shown($_) } $inputs->[$_], $ours->[$_], $theirs->[$_] }
	  grep { !$agrees->($ours->[$_], $theirs->[$_], $inputs->[$_]) } 0 .. $#$inputs;
}

# Four times the input may cost eight times as much, above a floor. That of time
# leaves room to search a list that is limited to 2000 items for each of them.
sub growth
{
	my ($parser, $option, $examples) = @_;
	my %floor = (bytes => 20e6, $ENV{PGD_ROUNDS} ? (microseconds => 3e6) : ());
	my @stretchers = map { stretcher(@{ $corpus->{$examples} }) } 0 .. $rounds / 50;
	my @inputs = map { ($_->(450), $_->(1800)) } @stretchers;
	my @answers = $fuzz->ours($parser, $option, @inputs);
	my @faults = breakdowns(\@inputs, \@answers);

	while (my ($small, $large) = splice @answers, 0, 2)
	{
		my $input = shown(shift(@stretchers)->(2));
		push @faults, map { "$small->{$_} $_ grow to $large->{$_}: $input" }
		  grep { $large->{$_} > $floor{$_} && $large->{$_} > 8 * $small->{$_} } sort keys %floor;
	}
	return @faults;
}

sub try_parser
{
	my ($seed, $parser, $option, $examples, @references) = @_;
	my @inputs = inputs_from($examples);
	my @answers = $fuzz->ours($parser, $option, @inputs);
	my $taken = grep { defined } values_of(@answers);
	my @faults = (breakdowns(\@inputs, \@answers), growth($parser, $option, $examples), $taken ? () : 'it took no input');

	for (@references)
	{
		my ($reference, $its_option, $agrees) = @$_;
		my @theirs =
		  $reference eq 'postgres'
		  ? values_of($fuzz->ours(postgres => $its_option, @inputs))
		  : $fuzz->druids($reference, $its_option, @inputs);
		push @faults, disagreements($agrees, \@inputs, [ values_of(@answers) ], \@theirs);
	}
	return report("seed $seed: $parser $option, which took $taken of " . @inputs, @faults);
}

# The jq must read what PostgreSQL writes. Any other text that both read must
# mean the same to both.
sub try_jq
{
	my ($seed, $type, $format, $record, $compare) = @_;
	my @inputs = inputs_from($type);
	my ($program) = values_of($fuzz->ours(jq => $format, $type));
	my $value = ($text_for{$type} // '$1') . "::$type";
	my ($records, $expected) = map { [ values_of($fuzz->ours(postgres => s/VALUE/$value/gr, @inputs)) ] } $record, $in_druid{$type};
	my @read = $fuzz->druids(jq => $program, map { $_ // 'null' } @$records);
	my %number = (int8 => '%d', float8 => '%.17g');
	my $agrees = sub { $compare->(map { $number{$type} && defined && /[0-9]/ ? sprintf $number{$type}, $_ + 0 : $_ } @_[ 0, 1 ]) };

	return report("seed $seed: jq for $type as $record", disagreements($agrees, $records, \@read, $expected));
}

for my $seed ($first .. $last // $first)
{
	for (@targets)
	{
		srand $seed;
		try_parser($seed, @$_);
	}
	for my $type (sort keys %in_druid)
	{
		srand $seed;
		try_jq($seed, $type, json => $type eq 'numeric' ? 'to_json(VALUE::text)' : 'to_json(VALUE)', \&same_if_theirs);
		try_jq($seed, $type, json => 'to_json($1)', \&same_if_both);
	}
	try_jq($seed, bytea => debezium => q{to_json(replace(encode(VALUE, 'base64'), E'\n', ''))}, \&same_if_theirs);
}
note $fuzz->count . ' inputs were tried';
$fuzz->stop;
done_testing;
