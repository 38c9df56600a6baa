# Builds a test's C code into a library, with the extension's own object files,
# so that it can call any of their functions. Nothing is installed.
package PgDruid::Library;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use IPC::Run;

our @EXPORT_OK = qw(build_library);

sub _output
{
	my (@command) = @_;
	IPC::Run::run(\@command, '>', \my $output) or croak "@command failed";
	chomp $output;
	return $output;
}

# Takes the library's path, and source files and options for gcc.
sub build_library
{
	my ($library, @arguments) = @_;

	# dev/test's copy of PostgreSQL has no headers.
	my $pg_config = _output(qw(pg_config --bindir)) =~ s{.*/install/}{/}r . '/pg_config';

	_output(
		qw(gcc -shared -fPIC -g -Wall -Werror -D_GNU_SOURCE -Isrc -idirafter ../include),
		'-I' . _output($pg_config, '--includedir-server'),
		split(' ', $ENV{PGD_INSTRUMENT}),
		'-Wl,-Bsymbolic', '-o', $library, @arguments,
		(grep { -e s/o$/c/r && !m{/init\.o$} } glob 'src/*/*.o'), '-lcurl');
	return;
}

1;
