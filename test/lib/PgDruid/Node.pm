# A PostgreSQL::Test::Cluster with pg_druid set up for the real Druid. The
# superuser is "postgres", over the socket. TCP takes only passwords.
package PgDruid::Node;

use strict;
use warnings FATAL => 'all';

use parent 'PostgreSQL::Test::Cluster';

use Carp qw(croak);
use File::Basename qw(dirname);
use File::Copy qw(copy);
use File::Spec;
use PgDruid::Druid;
use PgDruid::Poll qw(poll);

my $reader_password = 'druid-reader-secret';

INIT
{
	$ENV{PGUSER} = 'postgres';

	# Above Druid's ports, which look free while a role is stopped.
	$PostgreSQL::Test::Cluster::last_port_assigned = 20_000 + int rand 10_000;
}

# Returns a running node. Options:
#   name     'main'
#   conf     more lines for postgresql.conf
#   init     arguments for init(), such as { allows_streaming => 1 }
#   release  a directory with an earlier release's files, to run until upgrade()
#   server, mapping   as for install()
sub create
{
	my ($class, %options) = @_;
	my $self =
	  $class->new($options{name} // 'main', install_path => $options{release} && _copy_installation());

	$self->_replace_files(glob "$options{release}/pg_druid*") if $options{release};
	$self->init(
		extra => [
			qw(--username=postgres --encoding=UTF8 --no-locale),
			'--auth-host=scram-sha-256'
		],
		%{ $options{init} // {} });
	$self->append_conf('postgresql.conf', <<~'CONF' . ($options{conf} // ''));
		shared_preload_libraries = 'pg_druid'
		listen_addresses = '127.0.0.1'
		timezone = 'UTC'
		max_connections = 100
		shared_buffers = 32MB
		max_prepared_transactions = 10
		log_statement = none
		CONF
	$self->start;
	$self->sql("CREATE ROLE druid_reader LOGIN PASSWORD '$reader_password'");
	$self->install('postgres', %options);
	return $self;
}

# The directories of the installation that all tests share.
sub _shared
{
	my (@options) = @_;
	return split /\n/, (PostgreSQL::Test::Utils::run_command([ 'pg_config', @options ]))[0];
}

# conda's programs find their files by a path that is written into them. This
# puts another of the same length in its place: a short link, and slashes.
sub _relocate
{
	my ($from, $to) = @_;
	my $link = PostgreSQL::Test::Utils::tempdir_short() . '/pg';
	my $padded = $link . '/' x (length($from) - length $link);

	symlink $to, $link or croak "could not make $link: $!";
	for my $program (glob "$to/bin/{postgres*,pg_config}")
	{
		my $bytes = PostgreSQL::Test::Utils::slurp_file($program);
		truncate $program, 0 or croak "could not rewrite $program: $!";
		PostgreSQL::Test::Utils::append_to_file($program, $bytes =~ s/\Q$from\E/$padded/gr);
	}
	return;
}

# Copies that installation, and returns the copy's install_path.
sub _copy_installation
{
	my $copy = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir('install'));
	my @directories = _shared(qw(--bindir --pkglibdir --sharedir));
	my $prefix = dirname($directories[0]);

	PostgreSQL::Test::Utils::system_or_bail(qw(rsync -rlR), @directories, $copy);
	_relocate($prefix, "$copy$prefix") if -d "$prefix/conda-meta";
	return "$copy$prefix";
}

# Makes these the only files of pg_druid in the node's own installation.
sub _replace_files
{
	my ($self, @files) = @_;
	my ($lib, $share) = map { scalar $self->config_data($_) } qw(--pkglibdir --sharedir);

	croak "$lib is shared with other tests" if $lib eq (_shared('--pkglibdir'))[0];
	unlink glob "$lib/pg_druid.so $share/extension/pg_druid*";
	copy($_, /\.so$/ ? $lib : "$share/extension") or croak "could not copy $_: $!" for @files;
	return;
}

# Stops a node that runs an earlier release, and starts it on this build's files.
sub upgrade
{
	my ($self) = @_;
	my ($lib, $share) = _shared(qw(--pkglibdir --sharedir));

	$self->stop;
	$self->_replace_files(glob "$lib/pg_druid.so $share/extension/pg_druid*");
	return $self->start;
}

sub reader_password { return $reader_password; }

sub jdbc_url
{
	my ($self, $database) = @_;
	return sprintf 'jdbc:postgresql://127.0.0.1:%d/%s', $self->port, $database // 'postgres';
}

sub _options_clause
{
	my (%options) = @_;
	return join ', ', map { sprintf "%s '%s'", $_, $options{$_} =~ s/'/''/gr }
	  grep { defined $options{$_} } sort keys %options;
}

# Creates the extension in a database, and a server as create_server() does.
sub install
{
	my ($self, $database, %options) = @_;
	$self->sql('CREATE EXTENSION pg_druid', $database);
	return $self->create_server('druid', %options, database => $database);
}

# Creates a server for the real Druid, and a user mapping. Options:
#   server, mapping   hashes of options to add or replace; undef removes one
#   role              whose mapping it is, CURRENT_USER
#   database          'postgres'
sub create_server
{
	my ($self, $name, %options) = @_;
	my $druid = PgDruid::Druid->new;
	my ($user, $password) = $druid->login;
	my $role = $options{role} // 'CURRENT_USER';
	my $server = _options_clause(
		overlord => $druid->overlord,
		broker => $druid->broker,
		jdbc_url => $self->jdbc_url($options{database}),
		%{ $options{server} // {} });
	my $mapping = _options_clause(
		jdbc_user => 'druid_reader',
		jdbc_password => $reader_password,
		user => $user,
		password => $password,
		%{ $options{mapping} // {} });

	return $self->sql(<<~"SQL", $options{database});
		CREATE SERVER $name FOREIGN DATA WRAPPER pg_druid OPTIONS ($server);
		CREATE USER MAPPING FOR $role SERVER $name OPTIONS ($mapping);
		SQL
}

# Returns psql's exit status, output and messages. Never waits for ever.
sub _run
{
	my ($self, $sql, $database) = @_;
	return $self->psql($database // 'postgres',
		$sql, timeout => $PostgreSQL::Test::Utils::timeout_default);
}

sub _must_run
{
	my ($self, $sql, $database) = @_;
	my ($status, $output, $messages) = $self->_run($sql, $database);
	croak "$messages\nin: $sql\n" if $status;
	print "# $_\n" for split /\n/, $messages;
	return ($output, $messages);
}

# Runs statements and returns their unaligned output. Dies on an error.
sub sql
{
	my ($self, @arguments) = @_;
	return ($self->_must_run(@arguments))[0];
}

# The same, but returns the notices and warnings.
sub messages
{
	my ($self, @arguments) = @_;
	return ($self->_must_run(@arguments))[1];
}

# Runs statements that must fail, and returns the error.
sub error
{
	my ($self, $sql, $database) = @_;
	my ($status, undef, $messages) = $self->_run($sql, $database);
	croak "no error from: $sql\n" unless $status;
	return $messages;
}

# Polls until a query's output is $expected, by default 't'. Dies if it never is.
sub wait_for
{
	my ($self, $sql, $expected, $database) = @_;
	my $output = '';
	my $arrived = sub { ($output = $self->sql($sql, $database)) eq ($expected // 't') };

	eval { poll($sql, $arrived) } or croak "${@}Its last output was \"$output\"";
	return;
}

# A query's rows, as the JSON text of an array of arrays.
sub rows_json
{
	my ($self, $query, $database) = @_;
	return $self->sql(<<~"SQL", $database);
		SELECT coalesce(json_agg(
			(SELECT json_agg(value) FROM json_each(row_to_json(result.*)))), '[]')
		FROM ($query) AS result
		SQL
}

1;
