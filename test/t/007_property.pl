# Random DDL and writes, with an evolve after every few transactions. Each time,
# the serving datasource must equal the table, and no datasource may hold two
# types or two meanings under one name.
#
#   PGD_SEEDS=1-40 PGD_STEPS=25 PGD_TIME_LIMIT=7200 dev/test property
#
# Even seeds roll up. Every third one versions unattended; the others quarantine.
use strict;
use warnings;
use JSON::PP;
use List::Util qw(uniq);
use PgDruid::RandomTable;
use PgDruid::Test;
use PgDruid::Values qw(scan);
use Test::More;

my $side_by_side = 8;
my ($first, $last) = ($ENV{PGD_SEEDS} // '1-4') =~ /^(\d+)(?:-(\d+))?$/
  or BAIL_OUT('PGD_SEEDS is a number, or a range such as 1-40');
my $steps = $ENV{PGD_STEPS} // 8;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(conf => "pg_druid.max_tasks = $side_by_side\n");
my $json = JSON::PP->new->utf8->allow_bignum;

sub start
{
	my ($seed) = @_;
	my $random = PgDruid::RandomTable->new($druid->unique_name("seed$seed"), $seed);
	my $run = { seed => $seed, random => $random, rollup => $seed % 2 == 0, version => 1 };
	my $table = $random->table;
	my $policy = $seed % 3 ? 'quarantine' : 'version';
	my $rollup = q{, exclude => '{id}', metrics => '[{"type": "longSum", "name": "total", "fieldName": "amount"}]'};

	$run->{log} = $random->create_sql . <<~"SQL";
		SELECT druid_pin('$table', time_column => 't', on_delete => 'mirror', on_breaking => '$policy'
			@{[ $run->{rollup} ? $rollup : '' ]});
		SELECT druid_evolve('$table');
		SQL
	$node->sql($run->{log});
	return $run;
}

# Rows of [count, total, values...], summed over those with the same values.
sub grouped
{
	my (@rows) = @_;
	my %groups;

	for my $row (@rows)
	{
		my ($count, $total, @values) = @$row;
		my $group = $groups{ $json->encode(\@values) } //= [ 0, 0 ];

		$group->[0] += $count;
		$group->[1] += $total // 0;
	}
	return \%groups;
}

sub faults
{
	my ($run) = @_;
	my $random = $run->{random};
	my $table = $random->table;
	my ($version, $datasource, $dimensions) = split /\|/, $node->sql(<<~"SQL");
		SELECT s.version, s.datasource, to_json(array_remove(dimensions, 'id'))
		FROM druid.status s JOIN druid.contracts USING (name) WHERE name = '$table'
		SQL
	my @dimensions = @{ $json->decode($dimensions) };
	my @columns = $random->columns;
	my @faults;

	# The contract lists its dimensions in the table's order.
	my @names = map {
		    $_->{role} eq 'time' ? '__time'
		  : $_->{role} eq 'amount' && $run->{rollup} ? 'total'
		  : shift(@dimensions) // return "column $_->{name} is no dimension"
	} @columns;
	for my $i (0 .. $#columns)
	{
		my $meaning = $run->{meanings}{$datasource}{ $names[$i] } //= $columns[$i]{meaning};
		push @faults, "$datasource has two meanings of $names[$i]" if $meaning != $columns[$i]{meaning};
	}
	for my $each (sort keys %{ $run->{meanings} })
	{
		my $types = $druid->column_types($each);
		push @faults, map { "$each has two types of $_" } grep { $types->{$_} !~ /^[A-Z<>]+$/ } keys %$types;
	}
	push @faults, 'harmless changes made a version' if $version != $run->{version} && !$run->{risked};
	$run->{version} = $version;

	my @compared = grep { $names[$_] ne 'total' } 0 .. $#columns;
	my $summed = $run->{rollup} ? $columns[1]{name} : 'id';
	my $values = join ', ', $run->{rollup} ? () : 'id', map { $random->in_druid($columns[$_]) } @compared;
	my $ours = grouped(@{ $json->decode($node->rows_json("SELECT 1, $summed, $values FROM $table")) });
	my $theirs = grouped(
		map { [ $run->{rollup} ? @$_{qw(count total)} : (1, @$_{qw(id id)}), @$_{ @names[@compared] } ] }
		  scan($datasource));

	for my $group (uniq(keys %$ours, keys %$theirs))
	{
		my ($here, $there) = map { "@{ $_->{$group} // ['nothing'] }" } $ours, $theirs;
		push @faults, "of $group, the table has $here and $datasource has $there" if $here ne $there;
	}
	return @faults;
}

sub passes
{
	my ($run, $step) = @_;
	my $table = $run->{random}->table;
	my @faults = eval { $node->sql("SELECT druid_wait('$table')"); faults($run) };

	push @faults, $@ if $@;
	return ok(!@faults, "seed $run->{seed}, step $step")
	  || diag(join "\n", grep({ defined } @faults[ 0 .. 4 ]), 'after', $run->{log});
}

my @seeds = ($first .. $last // $first);
while (my @runs = map { start($_) } splice @seeds, 0, $side_by_side)
{
	@runs = grep { passes($_, 0) } @runs;
	for my $step (1 .. $steps)
	{
		for my $run (@runs)
		{
			(my $sql, $run->{risked}) = $run->{random}->step;
			$sql .= "SELECT druid_evolve('" . $run->{random}->table . "');\n";
			$run->{log} .= $sql;
			$node->sql($sql);
		}
		@runs = grep { passes($_, $step) } @runs;
	}
	note "seed $_->{seed} reached version $_->{version}" for @runs;
	$node->sql('SELECT druid_unpin(name) FROM druid.status');
}

done_testing;
