# Random writes, purges, partitions, DDL and kills. At each rest, Druid equals an oracle,
# grouped by every dimension, or the state is "differs" and names the days that do. No
# history is lost, and no datasource holds two types or two meanings under one name.
#
#   PGD_SEEDS=1-200 PGD_STEPS=25 PGD_TIME_LIMIT=7200 dev/test property
#
# A seed decides the contract. Most have default settings.
use strict;
use warnings;
use JSON::PP;
use PgDruid::Oracle;
use PgDruid::RandomTable;
use PgDruid::Test;
use PgDruid::Values qw(scan);
use Test::More;

my $side_by_side = 25;
my ($first, $last) = ($ENV{PGD_SEEDS} // '1-8') =~ /^(\d+)(?:-(\d+))?$/
  or BAIL_OUT('PGD_SEEDS is a number, or a range such as 1-40');
my $steps = $ENV{PGD_STEPS} // 10;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(conf => "pg_druid.max_tasks = 14\npg_druid.query_size = 2kB\n");
my $json = JSON::PP->new->utf8->allow_nonref;
my %counts;

# Rows are on the hour, so this is clear of them for as long as a run lasts.
my $retained_from = q{timestamptz '2024-01-12 12:01Z'};

sub start
{
	my ($seed) = @_;
	my $random = PgDruid::RandomTable->new($druid->unique_name("seed$seed"), $seed, $seed % 5 < 2);
	my %run = (seed => $seed, random => $random, rollup => $seed % 2 == 0, version => 1);
	my @arguments = ("'@{[ $random->table ]}'", q{time_column => 't'});
	my %oracle = (summed => $run{rollup} ? 0 : undef);

	push @arguments, q{on_breaking => 'version'} if $seed % 3 == 0;
	push @arguments, q{exclude => '{id}', query_granularity => 'hour'},
	  q{metrics => '[{"type": "longSum", "name": "total", "fieldName": "amount"}]'}
	  if $run{rollup};
	if ($seed % 7 == 5)
	{
		push @arguments, "retention => now() - $retained_from";
		$oracle{retained_from} = $node->sql("SELECT extract(epoch FROM $retained_from + interval '1 hour')::bigint * 1000");
	}
	push @arguments, q{on_delete => 'mirror'} if $oracle{mirror} = $seed % 14 == 7;

	$run{oracle} = PgDruid::Oracle->new(%oracle);
	$run{time} = $random->time_column->{meaning};
	$run{log} = $random->create_sql . 'SELECT druid_evolve(druid_pin(' . join(', ', @arguments) . "));\n";
	$node->sql($run{log});
	return \%run;
}

sub text_of
{
	my ($value) = @_;
	return ref $value eq 'ARRAY' ? "{@$value}" : defined $value ? "$value" : undef;
}

# Waits, and returns what PostgreSQL has to say.
sub rest
{
	my ($run) = @_;
	my $random = $run->{random};
	my $table = $random->table;
	my $values = join ', ', map { $random->in_druid($_) } $random->columns;

	my ($waited, $facts) = split /\n/, $node->sql(<<~"SQL");
		SELECT druid_wait('$table', '3 min');
		WITH moved AS (DELETE FROM ${table}_moved RETURNING id)
		SELECT jsonb_build_object('moved', ARRAY(TABLE moved), 'status', to_jsonb(s), 'dimensions', array_remove(dimensions, 'id'),
			'rows', ARRAY(SELECT jsonb_build_array(id, xmin::text::bigint, $values) FROM $table),
			'days', ARRAY(SELECT jsonb_build_array(extract(epoch FROM since)::bigint * 1000,
			                                       (extract(epoch FROM history_until) * 1000)::bigint, gap)
			              FROM druid.batches WHERE contract = name AND version = s.version),
			'answer', (SELECT substring(hint FROM 'run (SELECT druid_load.*?)\\. To keep') FROM druid.alerts
			           WHERE contract = name AND kind = 'gap' AND closed_at IS NULL))
		FROM druid.status s JOIN druid.contracts USING (name) WHERE name = '$table'
		SQL
	return { %{ $json->decode($facts) }, waited => $waited };
}

# Each name of each datasource must have one meaning and one type.
sub name_faults
{
	my ($run, $status, %names) = @_;
	my $datasource = $status->{datasource};
	my @faults;

	for my $meaning (keys %names)
	{
		my $known = $run->{meanings}{$datasource}{ $names{$meaning} } //= $meaning;
		push @faults, "$datasource has two meanings of $names{$meaning}" if $known != $meaning;
	}
	my $types = $run->{did}{ddl} ? $druid->column_types($datasource) : {};
	push @faults, map { "$datasource has two types of $_" } grep { $types->{$_} !~ /^[A-Z<>]+$/ } keys %$types;
	push @faults, 'harmless changes made a version' if $status->{version} != $run->{version} && !$run->{did}{risk};
	return @faults;
}

sub faults
{
	my ($run) = @_;
	my $now = rest($run);
	my $status = $now->{status};
	my ($time, @columns) = $run->{random}->columns;
	my @meanings = map { $_->{meaning} } @columns;

	# The contract lists its dimensions in the table's order.
	my @dimensions = ($run->{rollup} ? 'total' : (), @{ $now->{dimensions} });
	return 'the contract has other columns than the table' if @dimensions != @columns;
	my %names = map { $meanings[$_] => $dimensions[$_] } 0 .. $#columns;
	my @faults = name_faults($run, $status, %names, $time->{meaning} => '__time');

	$run->{oracle}->new_version($time->{meaning} == $run->{time}) if $status->{version} != $run->{version};
	@$run{qw(version time answer)} = ($status->{version}, $time->{meaning}, $now->{answer});
	$run->{named} = { map { $_->[0] => $_->[2] } grep { $_->[2] } @{ $now->{days} } };
	my $state = %{ $run->{named} } ? 'differs' : 'ready';
	push @faults, "the status is $now->{waited}, $status->{state} and $status->{differing} differing"
	  if "$now->{waited} $status->{state} $status->{differing}" ne "$state $state " . keys %{ $run->{named} };
	push @faults, 'no alert has an answer' if $state eq 'differs' && !$now->{answer};

	my @table = map {
		my ($id, $xmin, $at, @values) = @$_;
		+{ id => $id, xmin => $xmin, time => $at, values => { map { $_ => text_of(shift @values) } @meanings } }
	} @{ $now->{rows} };
	my @druid = map {
		my $row = $_;
		+{
			id => $row->{id}, time => $row->{__time}, count => $row->{count},
			values => { map { $_ => text_of($row->{ $names{$_} }) } @meanings }
		}
	} scan($status->{datasource});
	return @faults, $run->{oracle}->faults(
		meanings => \@meanings, table => \@table, druid => \@druid, named => $run->{named},
		moved => { map { $_ => 1 } @{ $now->{moved} } },
		lines => { map { $_->[0] => $_->[1] } @{ $now->{days} } },
		all_written => scalar($run->{did}{delete} && $run->{sql} =~ /UPDATE|INSERT/));
}

sub passes
{
	my ($run, $step) = @_;
	my @faults = eval { faults($run) };

	push @faults, $@ if $@;
	return ok(!@faults, "seed $run->{seed}, step $step")
	  || diag(join "\n", grep({ defined } @faults[ 0 .. 2 ]), 'after', $run->{log});
}

# The next transactions or, at times, the alert's answer.
sub take_step
{
	my ($run, $step) = @_;
	my $table = $run->{random}->table;

	if ($run->{answer} && ($step + $run->{seed}) % 4 == 0)
	{
		@$run{qw(sql did)} = ("$run->{answer};\n", {});
		$run->{oracle}->mirrored(keys %{ $run->{named} });
	}
	else
	{
		@$run{qw(sql did)} = $run->{random}->step;
		$run->{sql} .= "SELECT druid_evolve('$table');\n" if $run->{did}{risk};

		# DDL starts a job at once, and the oracle knows only the step's end.
		$run->{sql} = "SELECT druid_pause('$table');\n$run->{sql}SELECT druid_resume('$table');\n"
		  if $run->{did}{ddl} && $run->{did}{delete};
	}
	$run->{log} .= "-- step $step\n$run->{sql}";
	return $node->sql($run->{sql});
}

# Starts every contract's refresh, and at times kills something while tasks run.
sub stir
{
	my ($step) = @_;
	$node->sql(<<~'SQL');
		SET client_min_messages = error;
		DO $$
		DECLARE
			contract text;
		BEGIN
			FOR contract IN SELECT name FROM druid.status LOOP
				BEGIN
					PERFORM druid_wait(contract, '0');
				EXCEPTION WHEN lock_not_available THEN
				END;
			END LOOP;
		END $$
		SQL
	return if $step % 4;
	$node->wait_for(q{SELECT bool_or(tasks <> '{}') OR bool_and(finished_at IS NOT NULL) FROM druid.jobs});
	$counts{kills}++;
	return $node->sql(<<~'SQL') if $step % 8;
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE backend_type ~ '^pg_druid (worker|scanner)' OR usename = 'druid_reader'
		SQL
	$node->stop('immediate');
	return $node->start;
}

my @seeds = ($first .. $last // $first);
while (my @all = map { start($_) } splice @seeds, 0, $side_by_side)
{
	my @runs = grep { passes($_, 0) } @all;
	for my $step (1 .. $steps)
	{
		take_step($_, $step) for @runs;
		stir($step);
		@runs = grep { passes($_, $step) } @runs;
	}
	for my $run (@all)
	{
		$counts{$_} += $run->{oracle}->counts->{$_} for keys %{ $run->{oracle}->counts };
		$counts{versions} += $run->{version};
	}
	$node->sql('SELECT druid_unpin(name) FROM druid.status');
	$druid->drop_datasources if @runs == @all;
}
note join ', ', map { "$_: $counts{$_}" } sort keys %counts;

done_testing;
