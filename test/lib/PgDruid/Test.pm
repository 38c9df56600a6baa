# What every TAP test starts with: "use PgDruid::Test" loads the node, Druid
# and proxy classes, and exports a poll and an assertion.
package PgDruid::Test;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use JSON::PP;
use List::Util qw(all max);
use PgDruid::Druid;
use PgDruid::Node;
use PgDruid::Poll qw(poll);
use PgDruid::Proxy;
use Test::More;

our @EXPORT = qw(poll same_rows);    ## no critic (ProhibitAutomaticExportation)

# Decodes a number with a fraction to an object, and keeps every digit.
my $json = JSON::PP->new->utf8->canonical->allow_nonref->allow_bignum;

sub _is_number
{
	my ($value) = @_;
	return scalar($json->encode($value) =~ /^-?\d/);
}

sub _order_rows
{
	my ($x, $y) = @_;
	for my $i (0 .. $#$x)
	{
		my $order =
		  _is_number($x->[$i]) && _is_number($y->[$i])
		  ? $x->[$i] <=> $y->[$i]
		  : $json->encode($x->[$i]) cmp $json->encode($y->[$i]);
		return $order if $order;
	}
	return 0;
}

sub _same_value
{
	my ($x, $y, $tolerance) = @_;
	if (ref $x eq 'ARRAY' && ref $y eq 'ARRAY')
	{
		return @$x == @$y
		  && all { _same_value($x->[$_], $y->[$_], $tolerance) } 0 .. $#$x;
	}
	return 1 if $json->encode($x) eq $json->encode($y);
	return 0 unless _is_number($x) && _is_number($y) && (ref $x || ref $y);
	return abs($x - $y) <= $tolerance * max(abs $x, abs $y);
}

# Says how two sets of rows differ, or returns ''.
sub _difference
{
	my ($ours, $theirs, $tolerance) = @_;
	my @ours = sort { _order_rows($a, $b) } @{ $json->decode($ours) };
	my @theirs = sort { _order_rows($a, $b) } @{ $json->decode($theirs) };

	return 'neither query gave a row' unless @ours || @theirs;
	for my $i (0 .. max($#ours, $#theirs))
	{
		next if _same_value($ours[$i], $theirs[$i], $tolerance);
		return sprintf "row %d differs\nPostgreSQL, of %d: %s\nDruid, of %d: %s",
		  $i + 1, scalar @ours, $json->encode($ours[$i]),
		  scalar @theirs, $json->encode($theirs[$i]);
	}
	return '';
}

# same_rows($node, $postgres_sql, $druid_sql, $name, %options)
#
# Passes if both queries give the same rows, in any order, and at least one.
# Columns are matched by position. Integers are compared exactly, and the
# string '1' is not the number 1. Options:
#   tolerance   relative, for floats: 1e-9
#   eventually  poll until they agree
#   database    'postgres'
sub same_rows
{
	my ($node, $postgres_sql, $druid_sql, $name, %options) = @_;
	my $difference;
	my $agree = sub {
		my $ours = $node->rows_json($postgres_sql, $options{database});
		$difference = eval {
			_difference($ours, PgDruid::Druid->new->rows_json($druid_sql),
				$options{tolerance} // 1e-9);
		} // $@;
		return $difference eq '';
	};

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $same = $options{eventually} ? eval { poll($name, $agree) } : $agree->();
	return ok($same, $name) || diag($difference // $@);
}

1;
