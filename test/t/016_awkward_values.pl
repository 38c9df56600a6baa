# Random awkward values of every type, in databases of several encodings. No task
# may fail and no row be lost, and each value either arrives equal, or is null and
# counted in an alert.
#
#   PGD_SEEDS=1-40 PGD_STEPS=4 PGD_TIME_LIMIT=7200 dev/test awkward_values
#
# Each step adds a day. Every second one is staged in a quarantine, removed from
# the table, and replayed.
use strict;
use warnings;
use JSON::PP;
use List::Util qw(head min sum);
use PgDruid::RandomValues;
use PgDruid::Test;
use PgDruid::Values qw(BAD scan unloadable);
use POSIX qw(FLT_MAX);
use Test::More;

my ($first, $last) = ($ENV{PGD_SEEDS} // '1') =~ /^(\d+)(?:-(\d+))?$/
  or BAIL_OUT('PGD_SEEDS is a number, or a range such as 1-40');
my $steps = $ENV{PGD_STEPS} // 2;
my $rows_a_day = 12;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(conf => "max_worker_processes = 16\n");
my $json = JSON::PP->new->ascii->allow_nonref->allow_bignum;
my @types = PgDruid::RandomValues::types();
my @names = map { tr/,/ /r } @types;

# Text that is the same for the same value, however a number was written.
sub canonical
{
	my ($value, $single) = @_;
	no warnings 'recursion';    ## no critic (ProhibitNoWarnings)

	return '[' . join(',', map { canonical($_) } @$value) . ']' if ref $value eq 'ARRAY';
	return '{' . join(',', map { $json->encode($_) . ':' . canonical($value->{$_}) } sort keys %$value) . '}'
	  if ref $value eq 'HASH';
	return $json->encode($value) if ref $value ne 'Math::BigFloat';

	my $double = 0 + $value->bsstr;

	# The shortest digits of the largest real are above it, which pack() overflows.
	return sprintf '%.17g', 0 + ($single ? unpack 'f', pack 'f', min($double, FLT_MAX) : $double);
}

sub sql
{
	my ($run, $sql) = @_;
	local $ENV{PGCLIENTENCODING} = $run->{encoding};
	return $node->sql($sql =~ s/\bTHIS\b/$run->{table}/gr, $run->{encoding});
}

sub start
{
	my ($seed, $encoding) = @_;
	my $run = {
		name => "seed $seed in $encoding",
		encoding => $encoding,
		table => $druid->unique_name(lc "awkward${seed}_$encoding"),
		random => PgDruid::RandomValues->new($seed, $encoding),
		expected => [],
		count => 0
	};
	my $columns = join ', ', map { qq{"$names[$_]" $types[$_]} } 0 .. $#types;

	sql($run, "CREATE TABLE THIS (at timestamptz, id int, breaker int, fields json, $columns)");
	return $run;
}

sub add_day
{
	my ($run, $day) = @_;
	my @rows;

	for (1 .. $rows_a_day)
	{
		my @values = $run->{random}->row;
		my ($fields, %expected);

		($fields, @expected{qw(s j)}) = $run->{random}->with_paths;
		@expected{@names} = map { $_->[1] } @values;
		push @rows, join ', ', "date '2024-01-01' + $day", scalar @{ $run->{expected} }, 'NULL', $fields,
		  map { "($values[$_][0])::$types[$_]" } 0 .. $#types;
		push @{ $run->{expected} }, \%expected;
	}
	$run->{count} += sql($run,
		'WITH added AS (INSERT INTO THIS VALUES (' . join("),\n(", @rows) . ') RETURNING 1) SELECT count(*) FROM added');
	return;
}

sub load_day
{
	my ($step, @runs) = @_;
	for my $run (@runs)
	{
		add_day($run, $step);
		sql($run, $step > 1 ? q{SELECT druid_load('THIS')} : <<~'SQL');
			SELECT druid_evolve(druid_pin('THIS', time_column => 'at', refresh => '3 seconds', exclude => '{fields}',
				paths => '{"s": {"column": "fields"}, "j": {"column": "fields", "type": "json"}}'))
			SQL
	}
	return;
}

sub replay_day
{
	my ($step, @runs) = @_;
	for my $run (@runs)
	{
		sql($run, 'ALTER TABLE THIS ALTER breaker TYPE text');
		add_day($run, $step);
	}
	for my $run (@runs)
	{
		$node->wait_for("SELECT count(*) FROM druid.staging WHERE contract = '$run->{table}'",
			$rows_a_day, $run->{encoding});
		sql($run, 'TRUNCATE THIS; ALTER TABLE THIS ALTER breaker TYPE int USING breaker::int');
	}
	return;
}

sub check
{
	my ($run, $step) = @_;
	my (@faults, %bad);

	sql($run, q{SELECT druid_wait('THIS')});
	my @rows = scan($run->{table});
	for my $row (@rows)
	{
		my $expected = $run->{expected}[ $row->{id} ];
		for my $name (sort keys %$expected)
		{
			my $is_bad = $expected->{$name} eq BAD;
			my ($ours, $theirs) = map { canonical($_, $name eq 'real') }
			  $is_bad ? undef : $json->decode($expected->{$name}), $row->{$name};

			$bad{$name}++ if $is_bad;
			push @faults, sprintf "row $row->{id}, $name: expected %.300s, got %.300s", $ours, $theirs
			  if $ours ne $theirs;
		}
	}
	my $name = "$run->{name}, step $step";
	is(join(' ', sort { $a <=> $b } map { $_->{id} } @rows), join(' ', 0 .. $run->{count} - 1), "$name: each row arrives once");
	is(join("\n", head 5, @faults), '', "$name: each value is equal, or null if Druid cannot hold it");

	# The alert names only the first columns, and the ledger has the sum of all.
	my $named = unloadable($node, $run->{table}, $run->{encoding});
	is_deeply(
		[ $named, sql($run, q{SELECT sum(bad_values) FROM druid.batches WHERE contract = 'THIS'}) ],
		[ { %bad{ head scalar(keys %$named) || 1, sort keys %bad } }, sum(values %bad) ],
		"$name: the alert counts those");
	is(scalar(grep { $_->{statusCode} eq 'FAILED' } $druid->tasks($run->{table})), 0, "$name: no task failed");
	return;
}

for my $encoding (PgDruid::RandomValues::encodings())
{
	$node->sql(qq{CREATE DATABASE "$encoding" ENCODING '$encoding' TEMPLATE template0});
	$node->install($encoding);
	$node->sql(PgDruid::RandomValues::create_types(), $encoding);
}
for my $seed ($first .. $last // $first)
{
	note "seed $seed";
	my @runs = map { start($seed, $_) } PgDruid::RandomValues::encodings();

	for my $step (1 .. $steps)
	{
		$step % 2 ? load_day($step, @runs) : replay_day($step, @runs);
		check($_, $step) for @runs;
	}
	sql($_, q{SELECT druid_unpin('THIS')}) for @runs;
}

done_testing;
