# A contract that a supervisor feeds, and a steady writer for its table.
package PgDruid::Stream;

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PgDruid::Kafka;
use PgDruid::Test;
use PostgreSQL::Test::Utils;
use Test::More;

my @writers;

# The table is $name, and so is the contract.
sub new
{
	my ($class, $node, $name) = @_;
	return bless { node => $node, name => $name, druid => PgDruid::Druid->new }, $class;
}

# A table whose trigger fills whichever of these columns it has at the time, so
# that one INSERT outlasts any DDL: at, region or area, qty, code, browser, c1 to c10.
sub create
{
	my ($class, $node, $stem) = @_;
	my $name = PgDruid::Druid->new->unique_name($stem);
	$node->sql(<<~"SQL");
		CREATE TABLE $name (id bigserial PRIMARY KEY, at timestamp(3), region text, qty int, code int);
		CREATE OR REPLACE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS \$\$ BEGIN
			RETURN jsonb_populate_record(NEW, jsonb_build_object('at', clock_timestamp(), 'qty', NEW.id % 97,
				'region', 'r' || NEW.id % 3, 'area', 'r' || NEW.id % 3, 'code', NEW.id % 5, 'browser', 'b' || NEW.id % 2)
				|| (SELECT jsonb_object_agg('c' || n, n) FROM generate_series(1, 10) n) || jsonb_strip_nulls(to_jsonb(NEW)));
		END \$\$;
		CREATE TRIGGER fill BEFORE INSERT ON $name FOR EACH ROW EXECUTE FUNCTION fill();
		SQL
	return $class->new($node, $name);
}

sub name { my ($self) = @_; return $self->{name}; }

# Runs SQL in which THIS stands for the name.
sub sql
{
	my ($self, $sql) = @_;
	return $self->{node}->sql($sql =~ s/\bTHIS\b/$self->{name}/gr);
}

sub error
{
	my ($self, $sql) = @_;
	return $self->{node}->error($sql =~ s/\bTHIS\b/$self->{name}/gr);
}

sub wait_for
{
	my ($self, $sql, @expected) = @_;
	return $self->{node}->wait_for($sql =~ s/\bTHIS\b/$self->{name}/gr, @expected);
}

# Pins it with further arguments, starts it, and does not wait.
sub start
{
	my ($self, $topic, $arguments) = @_;
	return $self->sql(
		"SELECT druid_evolve(druid_pin('THIS', input => '@{[ PgDruid::Kafka::input($topic) ]}', $arguments))");
}

sub ready { my ($self) = @_; return $self->sql("CALL druid.wait('THIS')"); }

sub status
{
	my ($self, $columns) = @_;
	return $self->sql("SELECT $columns FROM druid.status WHERE name = 'THIS'");
}

# Polls until a query gives the same on both sides. In Druid's, THIS is the serving datasource.
sub agrees
{
	my ($self, $label, $postgres, $druid) = @_;
	my $datasource = $self->status('datasource');
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return same_rows(
		$self->{node},
		$postgres =~ s/\bTHIS\b/$self->{name}/gr,
		($druid // $postgres) =~ s/\bTHIS\b/$datasource/gr,
		$label, eventually => 1);
}

# 200 inserts a second, from four sessions, each in a savepoint.
sub start_writing
{
	my ($self) = @_;
	my $script = PostgreSQL::Test::Utils::tempdir() . '/insert.sql';
	append_to_file($script, "BEGIN;\nSAVEPOINT s;\nINSERT INTO $self->{name} DEFAULT VALUES;\nCOMMIT;\n");
	$self->{writer} = IPC::Run::start(
		[ qw(pgbench -n -c 4 -R 200 -T 3600 -f), $script, $self->{node}->connstr('postgres') ],
		\undef, \my $output, '2>&1');
	push @writers, $self->{writer};
	return $self->more_rows(50);
}

sub stop_writing
{
	my ($self) = @_;
	$self->{writer}->kill_kill;
	return $self->{node}->wait_for("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'", 0);
}

# Returns once the writer has added so many.
sub more_rows
{
	my ($self, $count) = @_;
	my $target = $self->sql('SELECT count(*) FROM THIS') + $count;
	return $self->wait_for("SELECT count(*) >= $target FROM THIS");
}

# A request about the supervisor of the first version, or with $suffix of another.
sub supervisor
{
	my ($self, $method, $path, $body) = @_;
	return $self->{druid}->call($method,
		$self->{druid}->overlord . "/druid/indexer/v1/supervisor/$self->{name}" . ($path // ''), $body);
}

sub post_supervisor
{
	my ($self, $spec) = @_;
	return $self->{druid}->call(POST => $self->{druid}->overlord . '/druid/indexer/v1/supervisor', $spec);
}

# How many specs Druid has been given for the first version.
sub posts { my ($self) = @_; return scalar @{ $self->supervisor(GET => '/history') }; }

# The tasks of the first version that are of a type, and in a state if one is given.
sub tasks
{
	my ($self, $type, $state) = @_;
	return
	  scalar grep { $_->{type} eq $type && (!$state || $_->{statusCode} eq $state) }
	  $self->{druid}->tasks($self->{name});
}

# The errors of the first version's Kafka tasks that have failed.
sub failures
{
	my ($self) = @_;
	return map { $_->{errorMsg} }
	  grep { $_->{type} eq 'index_kafka' && $_->{statusCode} eq 'FAILED' } $self->{druid}->tasks($self->{name});
}

END
{
	local $? = 0;
	$_->kill_kill for @writers;
}

1;
