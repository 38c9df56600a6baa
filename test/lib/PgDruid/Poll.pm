# The one way that tests wait.
package PgDruid::Poll;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use List::Util qw(min);
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(poll);

# Calls $probe until it returns a true value, and returns that value. Dies
# after PG_TEST_TIMEOUT_DEFAULT seconds, saying that it waited for $what.
sub poll
{
	my ($what, $probe) = @_;
	my $deadline = time + ($ENV{PG_TEST_TIMEOUT_DEFAULT} || 180);
	my $pause = 0.02;

	while (time < $deadline)
	{
		my $value = $probe->();
		return $value if $value;
		sleep $pause;
		$pause = min($pause * 1.5, 0.5);
	}
	croak "timed out waiting for $what";
}

1;
