# Random changes to texts and JSON documents, drawn from rand(). A corpus is a
# list of examples: texts, or references for documents. Results are text.
package PgDruid::Mutate;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use JSON::PP;
use Storable qw(dclone);

our @EXPORT_OK = qw(mutate stretcher);

my $json = JSON::PP->new->canonical->allow_nonref;
my @pieces = (
	split(//, q{"'\\{}[]()<>.,:;/?*@#%$|&=+-_ 0019TZe}), "\n", "\t", "\x01", "\x{e9}", "\x{96ea}", "\x{1f600}",
	qw(00 24 31 60 9999 2147483648 9223372036854775807 -9223372036854775808 1e999 \\u0000 \\ud800 %s%n));
my @values = (undef, \1, \0, 0, -1, 0.5, 9_223_372_036_854_775_807, 1e300, '', ' ', '__time', [], {}, [undef], [ [] ], [ {} ]);

sub _pick { my (@choices) = @_; return $choices[ rand @choices ]; }

sub _slice
{
	my ($text) = @_;
	return substr $text, rand length $text, 1 + rand _pick(2, 6, 30);
}

sub _change_text
{
	my ($text, $other) = @_;
	my $at = int rand 1 + length $text;
	my @changes = (
		sub { substr $text, $at, _pick(0, 1), _pick(@pieces) },
		sub { substr $text, $at, _pick(0, rand 8), _slice($other) },
		sub { substr $text, $at, 1 + rand 4, '' },
		sub { substr $text, $at, 0, substr $text, $at, 1 + rand 4 },
		sub { $text =~ s/([0-9])/rand() < 0.25 ? int rand 10 : $1/ge },
		sub { substr($text, $at) =~ s/[0-9]/int rand 10/e },
		sub { $text = substr($text, 0, $at) . _pick('', substr $other, rand length $other) });

	_pick(@changes)->();
	return $text;
}

# References to a value and to all that it holds.
sub _places
{
	my ($place) = @_;
	my $value = $$place;
	return $place, map { _places($_) }
	    ref $value eq 'ARRAY' ? \(@$value)
	  : ref $value eq 'HASH' ? \(@$value{ sort keys %$value })
	  : ();
}

sub _change_document
{
	my ($root, $other) = @_;
	my $place = _pick(_places($root));
	my @spares = map { $$_ } _places(\$other);
	my $spare = dclone([ _pick(_pick(@values), _pick(@spares)) ])->[0];
	my $value = $$place;

	if (rand() < 0.3) { $$place = $spare }
	elsif (ref $value eq 'ARRAY') { splice @$value, rand @$value, rand 2, $spare }
	elsif (ref $value eq 'HASH' && rand() < 0.5) { delete $value->{ _pick(sort keys %$value) // '' } }
	elsif (ref $value eq 'HASH')
	{
		my $donor = _pick(grep { ref eq 'HASH' && %$_ } @spares) // { '' => 1 };
		my $key = _pick(sort keys %$donor);
		$value->{$key} = dclone([ $donor->{$key} ])->[0];
	}
	else
	{
		my $word = _pick(grep { defined && !ref } @spares) // '';
		$$place = _pick("$word", _change_text(ref $value ? '' : $value // '', $word));
	}
	return;
}

# One of the examples, with a few changes.
sub mutate
{
	my (@corpus) = @_;
	my $value = _pick(@corpus);
	my $changes = _pick(1, 1, 1, 2, 2, 5);

	if (!ref $value)
	{
		$value = _change_text($value, _pick(@corpus)) for 1 .. $changes;
		return $value;
	}
	$value = dclone($value);
	_change_document(\$value, _pick(@corpus)) for 1 .. $changes;
	return $json->encode($value);
}

# A copy of a value in which each name is another.
sub _numbered
{
	my ($value, $number) = @_;
	return { %$value, name => "n$number" } if ref $value eq 'HASH';
	return ref $value ? $value : ($value // '') . $number;
}

# Repeats a part of a value so many times. $where, from 0 to 1, says which.
sub _stretch
{
	my ($value, $times, $where, $width) = @_;

	return [ @$value, map { _numbered($value->[ $where * @$value ], $_) } 1 .. $times ] if ref $value eq 'ARRAY';
	if (ref $value eq 'HASH')
	{
		my $member = (map { $value->{$_} } sort keys %$value)[ $where * keys %$value ];
		return { %$value, map { ("k$_" => length $json->encode($member) > 200 ? 1 : $member) } 1 .. $times };
	}
	my $text = ref $value ? '' : $value // '';
	my $at = $where * length $text;
	substr $text, $at, 0, substr($text, $at, $width) x ($times * 10);
	return $text;
}

# Returns a function that gives one example at any size, with the same few parts
# repeated.
sub stretcher
{
	my (@corpus) = @_;
	my $example = _pick(@corpus);
	my @choices = map { [ rand, rand, 1 + int rand 8 ] } 1 .. 3;

	return sub {
		my ($times) = @_;
		my $value = dclone([$example])->[0];

		return _stretch($value, $times, @{ $choices[0] }[ 1, 2 ]) unless ref $value;

		# Two lists that are each read for every item of the other are the usual fault.
		my @places = grep { length $json->encode($$_) < 300 } _places(\$value);
		my @lists = grep { ref $$_ eq 'ARRAY' } @places;
		my %chosen;
		for my $i (0 .. $#choices)
		{
			my ($which, @how) = @{ $choices[$i] };
			my @from = $i && @lists ? @lists : @places;
			my $place = $from[ $which * @from ];
			my @parts = _places($place);

			next if grep { $chosen{$_} } @parts;
			$chosen{$_} = 1 for @parts;
			$$place = _stretch($$place, $times, @how);
		}
		return $json->encode($value);
	};
}

1;
