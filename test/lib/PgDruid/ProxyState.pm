# The rules and requests that a test shares with its proxy's processes.
package PgDruid::ProxyState;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use Fcntl qw(:flock);
use Storable qw(retrieve store);

our @EXPORT_OK = qw(update_state);

# Calls $code under a lock, with the state in $_, and returns its result.
sub update_state
{
	my ($directory, $code) = @_;
	my $file = "$directory/state";

	open my $lock, '>', "$file.lock" or croak "could not open $file.lock: $!";
	flock $lock, LOCK_EX or croak "could not lock $file.lock: $!";
	local $_ = -e $file ? retrieve($file) : { rules => [], requests => [] };
	my $result = $code->();

	# Renamed into place, because the proxy can be killed at any moment.
	store($_, "$file.new");
	rename "$file.new", $file or croak "could not replace $file: $!";
	close $lock;
	return $result;
}

1;
