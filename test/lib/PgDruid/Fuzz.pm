# Builds and runs the programs in test/fuzz/: our parsers, in a backend of a
# node, and Druid's, in a JVM. Texts are characters.
package PgDruid::Fuzz;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Encode qw(decode_utf8 encode_utf8);
use IPC::Run;
use PgDruid::Library qw(build_library);
use PgDruid::Poll qw(poll);

sub _hex { my ($text) = @_; return unpack 'H*', encode_utf8($text); }
sub _unhex { my ($hex) = @_; return decode_utf8(pack 'H*', $hex); }

sub new
{
	my ($class, $node) = @_;
	my $self = bless { node => $node, count => 0, to_java => '', from_java => '' }, $class;
	my $library = $node->basedir . '/fuzz.so';

	build_library($library, '-Wl,--wrap=pstrdup,--wrap=pnstrdup', 'test/fuzz/fuzz.c');
	$node->sql("CREATE FUNCTION fuzz(text, text, text) RETURNS void AS '$library' LANGUAGE C");
	$self->{java} = IPC::Run::start(
		[
			qw(java -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Duser.timezone=UTC -cp),
			"$ENV{PGD_CACHE}/druid-$ENV{DRUID_VERSION}/lib/*", 'test/fuzz/Reference.java'
		],
		\$self->{to_java}, \$self->{from_java});
	return $self;
}

# How many texts our parsers have been given.
sub count { my ($self) = @_; return $self->{count}; }

# Inputs go by file, as IPC::Run can fail on a pipe that is full.
sub _file_of
{
	my ($self, $content) = @_;
	my $path = $self->{node}->basedir . '/inputs';

	unlink $path;
	PostgreSQL::Test::Utils::append_to_file($path, $content);
	return $path;
}

sub _answer
{
	my ($outcome, $bytes, $microseconds, $hex) = @_;
	return {
		value => $outcome eq 'ok' ? _unhex($hex) : undef,
		fault => $outcome =~ /^(XX|53|57|00)/ ? "$outcome " . _unhex($hex) : undef,
		bytes => $bytes,
		microseconds => $microseconds
	};
}

# For each text, a hash of the parser's value, which is undefined if it refused
# the text; any fault; and the bytes and microseconds that it used.
sub ours
{
	my ($self, $parser, $option, @texts) = @_;
	my $node = $self->{node};
	my @answers;

	$self->{count} += @texts if $parser ne 'postgres';
	while (@answers < @texts)
	{
		my $list = join ',', map { _hex($_) . ' ' } @texts[ @answers .. $#texts ];
		my $script = $self->_file_of(<<~"SQL");
			SET client_min_messages = error;
			SET log_min_error_statement = panic;
			SELECT count(fuzz('$parser', \$o\$$option\$o\$, convert_from(decode(hex, 'hex'), 'UTF8')))
			FROM unnest(string_to_array('$list', ',')) AS hex;
			SQL
		my ($status, undef, $messages) = $node->psql('postgres', "\\i '$script'", timeout => $PostgreSQL::Test::Utils::timeout_default);

		push @answers, _answer($1, $2, $3, $4) while $messages =~ /INFO:  fuzz (\S+) (\d+) (\d+) ?(\w*)$/mg;
		last unless $status;
		croak $messages =~ s/.*INFO:.*\n//gr unless $messages =~ /connection to server was lost/;
		push @answers, { fault => 'a crash', value => undef, bytes => 0, microseconds => 0 };
		poll('the restart', sub { $node->psql('postgres', 'SELECT', stdout => \my $out, stderr => \my $err) == 0 });
	}
	return @answers;
}

# For each text, the value that Druid's parser gives, or undef.
sub druids
{
	my ($self, $parser, $option, @texts) = @_;
	my $call = join ' ', map { _hex($_) } $parser, $option;
	my @values;

	$self->{to_java} = $self->_file_of(join '', map { "$call " . _hex($_) . "\n" } @texts) . "\n";
	while (@values < @texts)
	{
		$self->{java}->pump;
		while ($self->{from_java} =~ s/\A(.*)\n//)
		{
			my ($outcome, $hex) = $1 =~ /^reference (\w+) (\w*)/ or next;
			push @values, $outcome eq 'ok' ? _unhex($hex) : undef;
		}
	}
	return @values;
}

sub stop
{
	my ($self) = @_;
	return $self->{java}->finish;
}

1;
