# A small pinned source, for the tests of how it is loaded and not of what it
# holds. The contract and its datasource are called $source->name.
package PgDruid::Source;

use strict;
use warnings FATAL => 'all';

use PgDruid::Test;

# What each kind of process calls itself.
my %application = (
	worker => 'pg_druid worker',
	scanner => 'pg_druid scanner',
	druid => 'PostgreSQL JDBC Driver');

# new($node, $stem, %options) pins 30 rows of two days. Options:
#   database   'postgres'
#   server     'druid'
#   gated      pin a view, whose readers hold() can stop in mid-query
#   pin        more arguments for druid_pin
sub new
{
	my ($class, $node, $stem, %options) = @_;
	my $name = PgDruid::Druid->new->unique_name($stem);
	my $self = bless {
		node => $node,
		name => $name,
		table => $options{gated} ? "${name}_rows" : $name,
		database => $options{database}
	}, $class;
	my $server = $options{server} // 'druid';
	my $more = $options{pin} ? ", $options{pin}" : '';

	$self->sql(<<~"SQL" . ($options{gated} ? <<~"GATE" : '') . <<~"PIN");
		CREATE TABLE $self->{table} (at timestamptz NOT NULL, n int);
		INSERT INTO $self->{table}
		SELECT timestamptz '2024-01-10' + n * interval '1 hour', n
		FROM generate_series(1, 30) n;
		SQL
		CREATE TABLE ${name}_held (application text);
		CREATE FUNCTION ${name}_gate() RETURNS boolean LANGUAGE plpgsql AS \$\$
		BEGIN
			WHILE EXISTS (SELECT FROM public.${name}_held
			              WHERE application = current_setting('application_name')) LOOP
				PERFORM pg_sleep(0.05);
			END LOOP;
			RETURN true;
		END \$\$;
		CREATE VIEW $name AS SELECT at, n FROM $self->{table} WHERE ${name}_gate();
		GATE
		SELECT druid_pin('$name', server => '$server'$more);
		PIN
	return $self;
}

sub name { my ($self) = @_; return $self->{name}; }
sub table { my ($self) = @_; return $self->{table}; }

# The same contract, in a copy of its database.
sub in
{
	my ($self, $node, $database) = @_;
	return bless { %$self, node => $node, database => $database }, ref $self;
}

sub sql
{
	my ($self, $sql) = @_;
	return $self->{node}->sql($sql, $self->{database});
}

# Calls druid_$function on the contract.
sub call
{
	my ($self, $function) = @_;
	$self->sql("SELECT druid_$function('$self->{name}')");
	return $self;
}

sub add_row
{
	my ($self, $n) = @_;
	$self->sql("INSERT INTO $self->{table} VALUES ('2024-01-11 12:00', $n)");
	return $self;
}

# An expression over the contract's row of druid.status.
sub status
{
	my ($self, $expression) = @_;
	return $self->sql("SELECT $expression FROM druid.status WHERE name = '$self->{name}'");
}

# Polls until that expression is true.
sub until_status
{
	my ($self, $condition) = @_;
	$self->{node}->wait_for(
		"SELECT CASE WHEN $condition THEN 't' ELSE s::text END "
		  . "FROM druid.status s WHERE name = '$self->{name}'",
		't', $self->{database});
	return $self;
}

# What druid_wait says, which must be an error.
sub wait_error
{
	my ($self, $timeout) = @_;
	$timeout //= '1 hour';
	return $self->{node}
	  ->error("SELECT druid_wait('$self->{name}', '$timeout')", $self->{database});
}

# Stops the 'worker', 'scanner' or 'druid' at the gate; with none, opens it.
sub hold
{
	my ($self, @readers) = @_;
	my $names = join ',', @application{@readers};
	$self->sql(<<~"SQL");
		BEGIN;
		DELETE FROM $self->{name}_held;
		INSERT INTO $self->{name}_held SELECT unnest('{$names}'::text[]);
		COMMIT;
		SQL
	return $self;
}

# Waits until such a reader is at the gate, and returns its pid.
sub held
{
	my ($self, $reader) = @_;
	return poll("the $reader at the gate", sub { $self->sql(<<~"SQL") });
		SELECT min(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
		WHERE application_name = '$application{$reader}' AND wait_event = 'PgSleep'
		AND datname = current_database() AND relation = '$self->{name}_held'::regclass
		SQL
}

# Passes if Druid has the table's rows, each once.
sub is_in_druid
{
	my ($self, $what) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return same_rows(
		$self->{node},
		"SELECT n, count(*) FROM $self->{table} GROUP BY n",
		"SELECT n, count(*) FROM $self->{name} GROUP BY n",
		$what, database => $self->{database});
}

# The same, after druid_wait.
sub arrives
{
	my ($self, $what) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $self->call('wait')->is_in_druid($what);
}

1;
