# A table that undergoes random DDL and writes, and a record of what each of its
# columns means. The seed alone decides the sequence.
#
# A column's meaning is a number that changes whenever its stored values stop
# being comparable with those before: a rewrite, another type, another table.
package PgDruid::RandomTable;

use strict;
use warnings FATAL => 'all';

use List::Util qw(first);
use Storable qw(dclone);

# For each type: a value made from the number N, and the value as Druid has it.
my %types = (
	int => [ 'N % 5', 'C' ],
	bigint => [ 'N % 3 * 1000', 'C' ],
	text => [ q{'s' || N % 4}, 'C' ],
	'varchar(200)' => [ q{'v' || N % 3}, 'C' ],
	'numeric(8,2)' => [ 'N % 7 / 4.0', 'C' ],
	'numeric(12,2)' => [ 'N % 3 / 4.0', 'C' ],
	boolean => [ 'N % 2 = 0', 'C::int' ],
	date => [ q{date '2020-01-01' + N % 3}, 'extract(epoch FROM C)::bigint * 1000' ],
	'text[]' => [ q{ARRAY['a', 'b' || N % 2]}, 'C' ],
	ENUM => [ '(enum_range(NULL::ENUM))[1 + N % 3]', 'C' ]);

# From, to, USING, and whether each value means what it did.
my @retypes = (
	[ int => 'bigint', undef, 1 ],
	[ bigint => 'int', undef, 1 ],
	[ 'varchar(200)' => 'text', undef, 1 ],
	[ 'numeric(8,2)' => 'numeric(12,2)', undef, 1 ],
	[ boolean => 'int', 'C::int', 1 ],
	[ ENUM => 'text', 'C::text', 1 ],
	[ int => 'int', 'C + 1' ],
	[ bigint => 'bigint', '-C' ],
	[ int => 'text' ],
	[ int => 'numeric(8,2)' ],
	[ bigint => 'boolean', 'C > 0' ],
	[ text => 'text', 'upper(C)' ],
	[ text => 'int', 'length(C)' ],
	[ text => 'text[]', 'ARRAY[C]' ],
	[ 'text[]' => 'text', 'C[1]' ],
	[ 'numeric(12,2)' => 'bigint' ],
	[ boolean => 'text' ],
	[ date => 'date', 'C + 1' ]);

sub _number
{
	my ($self, $below) = @_;
	$self->{state} = ($self->{state} * 48271 + 11) % 2147483647;
	return int($self->{state} / 16) % $below;
}

sub _pick
{
	my ($self, @choices) = @_;
	return @choices ? $choices[ $self->_number(scalar @choices) ] : undef;
}

sub _fresh
{
	my ($self) = @_;
	return ++$self->{serial};
}

sub _value
{
	my ($self, $column) = @_;
	my $n = '(id + ' . $self->_number(60) . ')';

	return "timestamptz '2024-01-10Z' + $n * 5 % 72 * interval '1 hour'" if $column->{role} eq 'time';
	return "CASE WHEN $n % 11 > 1 THEN (" . ($types{ $column->{type} }[0] =~ s/\bN\b/$n/r) . ")::$column->{type} END";
}

sub _plain
{
	my ($self) = @_;
	return grep { $_->{role} eq 'plain' } $self->columns;
}

sub _add
{
	my ($self, $name) = @_;
	my $column =
	  { name => $name, role => 'plain', type => $self->_pick(sort keys %types), meaning => $self->_fresh };
	my $default = $types{ $column->{type} }[0] =~ s/\bN\b/1/r;

	push @{ $self->{columns} }, $column;
	return "ALTER TABLE T ADD $name $column->{type}" if $self->_number(2);
	return "ALTER TABLE T ADD $name $column->{type} DEFAULT ($default); ALTER TABLE T ALTER $name DROP DEFAULT";
}

sub _drop
{
	my ($self, $column) = @_;
	$self->{columns} = [ grep { $_ != $column } $self->columns ];
	push @{ $self->{unused} }, $column->{name};
	return "ALTER TABLE T DROP $column->{name}";
}

sub _rename
{
	my ($column, $name) = @_;
	my $sql = "ALTER TABLE T RENAME $column->{name} TO $name";
	$column->{name} = $name;
	return $sql;
}

sub _old_name
{
	my ($self) = @_;
	my %taken = map { $_->{name} => 1 } $self->columns;
	return $self->_pick(grep { !$taken{$_} } @{ $self->{unused} });
}

# Each returns SQL, or nothing if it does not apply now. These never break.
my %harmless = (
	insert => sub {
		my ($self) = @_;
		my $from = $self->{ids} + 1;
		my $names = join ', ', map { $_->{name} } $self->columns;
		my $values = join ', ', map { $self->_value($_) } $self->columns;

		$self->{ids} += 5 + $self->_number(30);
		return "INSERT INTO T (id, $names) SELECT id, $values FROM generate_series($from, $self->{ids}) id";
	},
	update => sub {
		my ($self) = @_;
		my $column = $self->_pick($self->columns);
		return "UPDATE T SET $column->{name} = " . $self->_value($column) . ' WHERE id % 3 = ' . $self->_number(3);
	},
	delete => sub {
		my ($self) = @_;
		return $self->_pick(
			'DELETE FROM T WHERE id % 4 = ' . $self->_number(4),
			'DELETE FROM T WHERE extract(day FROM ' . $self->time_column->{name} . ') = ' . (10 + $self->_number(3)));
	},
	add => sub { my ($self) = @_; return $self->_add('c' . $self->_fresh); },
	drop => sub {
		my ($self) = @_;
		return $self->_drop($self->_pick($self->_plain) // return);
	},
	rename => sub {
		my ($self) = @_;
		my $column = $self->_pick($self->columns);

		push @{ $self->{unused} }, $column->{name};
		return _rename($column, 'c' . $self->_fresh);
	},
	cluster => sub { return 'CLUSTER T USING T_id' });

my %risky = (
	add_old_name => sub { my ($self) = @_; return $self->_add($self->_old_name // return); },
	take_old_name => sub {
		my ($self) = @_;
		return _rename($self->_pick($self->_plain) // (return), $self->_old_name // return);
	},
	drop_and_add => sub {
		my ($self) = @_;
		my $column = $self->_pick($self->_plain) // return;
		return join '; ', $self->_drop($column), $self->_add($column->{name});
	},
	swap_names => sub {
		my ($self) = @_;
		my $one = $self->_pick($self->_plain) // return;
		my $other = $self->_pick(grep { $_ != $one } $self->_plain) // return;
		my ($first, $second) = ($one->{name}, $other->{name});

		return join '; ', _rename($one, 'swapping'), _rename($other, $first), _rename($one, $second);
	},
	retype => sub {
		my ($self) = @_;
		my $column = $self->_pick($self->_plain) // return;
		my (undef, $to, $using, $keeps) = @{ $self->_pick(grep { $_->[0] eq $column->{type} } @retypes) };

		$column->{type} = $to;
		$column->{meaning} = $self->_fresh unless $keeps;
		return "ALTER TABLE T ALTER $column->{name} TYPE $to" . ($using ? " USING $using" =~ s/\bC\b/$column->{name}/r : '');
	},
	rewrite_time_or_amount => sub {
		my ($self) = @_;
		my $column = $self->_pick(grep { $_->{role} ne 'plain' } $self->columns);
		my $more = $column->{role} eq 'time' ? "interval '1 hour'" : 1;

		$column->{meaning} = $self->_fresh;
		return "ALTER TABLE T ALTER $column->{name} TYPE $column->{type} USING $column->{name} + $more";
	},
	rename_label => sub {
		my ($self) = @_;
		my ($was, $becomes) = ($self->{label}, 'l' . $self->_fresh);

		$self->{label} = $becomes;
		$_->{meaning} = $self->_fresh for grep { $_->{type} eq 'ENUM' } $self->columns;
		return "ALTER TYPE ENUM RENAME VALUE '$was' TO '$becomes'";
	},
	swap_table => sub {
		my ($self) = @_;
		$_->{meaning} = $self->_fresh for $self->columns;
		return 'CREATE TABLE T_new AS SELECT * FROM T WHERE id % 5 > 0; DROP TABLE T;'
		  . ' ALTER TABLE T_new RENAME TO T; CREATE INDEX T_id ON T (id)';
	});

sub _operation
{
	my ($self) = @_;
	my $risk = $self->_number(3) == 0;
	my $from = $risk ? \%risky : \%harmless;
	my $name = $self->_pick(sort(keys %$from), $risk ? ('retype') x 4 : qw(insert insert add));
	my $sql = $from->{$name}->($self) // return $self->_operation;

	$self->{risked} ||= $risk;
	return $sql;
}

# Runs $make, whose SQL will be rolled back, and forgets what it did.
sub _undone
{
	my ($self, $make) = @_;
	my $before = dclone({%$self});
	my $sql = $make->();

	%$self = (%$before, state => $self->{state});
	return $sql;
}

sub _transaction
{
	my ($self) = @_;
	my $one = sub { $self->_operation };
	my @statements = map {
		$self->_number(8) ? $one->() : 'SAVEPOINT s; ' . $self->_undone($one) . '; ROLLBACK TO s'
	} 0 .. $self->_number(3);

	return join ";\n", 'BEGIN', @statements;
}

sub _named
{
	my ($self, $sql) = @_;
	return $sql =~ s/\bT(?=\b|_)/$self->{table}/gr =~ s/\bENUM\b/$self->{table}_enum/gr;
}

sub new
{
	my ($class, $table, $seed) = @_;
	my $self = bless { table => $table, state => $seed * 7919, ids => 0, label => 'l', unused => [] }, $class;

	$self->{columns} = [
		{ name => 't', role => 'time', type => 'timestamptz', meaning => $self->_fresh },
		{ name => 'amount', role => 'amount', type => 'int', meaning => $self->_fresh } ];
	return $self;
}

sub table { my ($self) = @_; return $self->{table}; }

# All but "id", in the table's order: hashes of name, role and meaning.
sub columns { my ($self) = @_; return @{ $self->{columns} }; }

sub time_column
{
	my ($self) = @_;
	return first { $_->{role} eq 'time' } $self->columns;
}

# SQL for a column's value as Druid should have it.
sub in_druid
{
	my ($self, $column) = @_;
	return "extract(epoch FROM $column->{name})::bigint * 1000" if $column->{role} eq 'time';
	return $types{ $column->{type} }[1] =~ s/\bC\b/$column->{name}/r;
}

sub create_sql
{
	my ($self) = @_;
	return $self->_named(
		join ";\n", "CREATE TYPE ENUM AS enum ('l', 'm', 'n')",
		'CREATE TABLE T (id int, t timestamptz, amount int)', 'CREATE INDEX T_id ON T (id)',
		(map { $harmless{$_}->($self) } qw(add add add add insert)), '');
}

# SQL for the next few transactions, and whether any of it could be breaking.
sub step
{
	my ($self) = @_;
	my $one = sub { $self->_transaction };

	$self->{risked} = 0;
	my $sql = join '',
	  map { $self->_number(8) ? $one->() . ";\nCOMMIT;\n" : $self->_undone($one) . ";\nROLLBACK;\n" }
	  0 .. $self->_number(2);
	return ($self->_named($sql), $self->{risked});
}

1;
