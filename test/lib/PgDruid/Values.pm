# Tables of single values, each with what Druid must hold of it.
#
# A case is [ SQL type, Druid's type, input => JSON, input => JSON, ... ], where
# JSON is the expected value's text, or BAD if Druid cannot hold the input. Each
# case becomes a column, and gets a NULL after its inputs.
package PgDruid::Values;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use JSON::PP;
use List::Util qw(max pairkeys pairvalues);
use PgDruid::Druid;
use Test::More;

our @EXPORT_OK = qw(BAD check_values create_values literal scan unloadable);

use constant BAD => 'BAD';    ## no critic (ProhibitConstantPragma)

my $json = JSON::PP->new->utf8->canonical->allow_nonref->allow_bignum;

sub literal
{
	my ($text) = @_;
	return defined $text ? q{'} . ($text =~ s/'/''/gr) . q{'} : 'NULL';
}

# A datasource's stored rows, as hashes. Unlike SQL, a scan converts nothing.
sub scan
{
	my ($datasource) = @_;
	my $druid = PgDruid::Druid->new;
	my $response = $druid->request(
		POST => $druid->broker . '/druid/v2',
		{ queryType => 'scan', dataSource => $datasource, intervals => ['-100000/100000'] });
	return map { @{ $_->{events} } } @{ $json->decode($response->{content}) };
}

# What a contract's open alert counts: a hash of column name to number of
# values, with the rows that have no time under "__time".
sub unloadable
{
	my ($node, $contract, $database) = @_;
	my $detail = $node->sql(<<~"SQL", $database);
		SELECT detail FROM druid.alerts
		WHERE contract = '$contract' AND kind = 'unloadable' AND closed_at IS NULL
		SQL
	my %counts = reverse $detail =~ /^(\d+) values? of "(.*)"/mg;
	$counts{__time} = $1 if $detail =~ /^(\d+) rows? /m;
	return \%counts;
}

sub _pairs
{
	my ($case) = @_;
	return @$case[ 2 .. $#$case ];
}

# Creates the table, with a time column "at", and starts to load it.
sub create_values
{
	my ($node, $table, $cases, $database) = @_;
	my @inputs = map { [ pairkeys _pairs($_) ] } @$cases;
	my $columns = join ', ', map { "c$_ $cases->[$_][0]" } 0 .. $#$cases;
	my @rows;

	for my $row (0 .. max map { scalar @$_ } @inputs)
	{
		push @rows, "('2024-01-10Z', $row, " . join(', ', map { literal($_->[$row]) } @inputs) . ')';
	}
	return $node->sql(<<~"SQL", $database);
		CREATE TABLE $table (at timestamptz, id int, $columns);
		INSERT INTO $table VALUES @{[ join ",\n", @rows ]};
		SELECT druid_pin('$table', time_column => 'at');
		SELECT druid_evolve('$table');
		SQL
}

# Waits for the load, and makes one assertion for each case and one for the alert.
sub check_values
{
	my ($node, $table, $cases, $database) = @_;
	my %bad;

	$node->sql("SELECT druid_wait('$table')", $database);
	my @rows = sort { $a->{id} <=> $b->{id} } scan($table);
	my $types = PgDruid::Druid->new->column_types($table);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	for my $i (0 .. $#$cases)
	{
		my ($type, $in_druid) = @{ $cases->[$i] };
		my @expected = (pairvalues(_pairs($cases->[$i])), 'null');

		$bad{"c$i"}++ for grep { $_ eq BAD } @expected;
		is( join("\n", $types->{"c$i"}, map { $json->encode($_->{"c$i"}) } @rows[ 0 .. $#expected ]),
			join("\n", $in_druid, map { $json->encode($_ eq BAD ? undef : $json->decode($_)) } @expected),
			$type);
	}
	return is_deeply(unloadable($node, $table, $database),
		\%bad, 'the alert counts what Druid cannot hold');
}

1;
