# Druid changes a datasource by itself, or someone else does.
use strict;
use warnings;
use PgDruid::Story qw(story tell_stories);
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(conf => "pg_druid.max_tasks = 8\n");
my $coordinator = $druid->overlord . '/druid/coordinator/v1';

sub set_rules
{
	my ($s, @rules) = @_;
	return $druid->call(POST => "$coordinator/rules/" . $s->table, \@rules);
}

story rule => {},
  sub { set_rules($_[0], { type => 'dropByInterval', interval => '2023-01-01/2024-01-03' }) },
  sub {
	my ($s) = @_;
	$s->await_count(12);
	$s->change('SELECT');
  },
  sub {
	my ($s) = @_;
	$s->holds('(SELECT * FROM {t} WHERE id > 30)', 'a load ends though a rule drops some of it');
	$s->expect($s->ledger, '1 expired, 2 expired, 3 verified, 4 verified, 5 verified',
		'those buckets are expired');
	my $tasks = $s->task_count;
	$s->change('SELECT');
	$s->settle;
	$s->expect($s->task_count, $tasks, 'and are not loaded again');
	set_rules($s);
	$s->sql(q{SELECT druid_load('{t}', mirror => true)});
  },
  sub { $_[0]->holds('{t}', 'without the rule, a load with mirror brings them back') };

story compacted => {},
  sub {
	my ($s) = @_;
	$s->expect(
		$druid->run_task(
			{
				type => 'compact',
				dataSource => $s->table,
				granularitySpec => { segmentGranularity => 'month' },
				ioConfig => {
					type => 'compact',
					inputSpec => { type => 'interval', interval => '2024-01-01/2024-02-01' }
				}
			}),
		'SUCCESS', 'Druid compacts the days into a month');
  },
  sub {
	my ($s) = @_;
	my $served = $s->expand(
		q{SELECT COUNT(*) FROM sys.segments WHERE datasource = '{t}' AND is_available = 1});
	poll('one segment', sub { $druid->value($served) == 1 });
	my $tasks = $s->task_count;
	$s->change('SELECT');
	$s->settle;
	$s->expect($s->task_count, $tasks, 'that is no reason to load');
	$s->change(q{UPDATE {t} SET region = 'moved' WHERE id = 32});
  },
  sub { $_[0]->holds('{t}', 'and one day of it can still be replaced') };

story damaged => {},
  sub {
	my ($s) = @_;
	$s->intrude(2);
	$s->intrude($_, append => 1) for 1, 5;
	$druid->call(
		POST => "$coordinator/datasources/" . $s->table . '/markUnused',
		{ interval => '2024-01-03/2024-01-04' });
  },
  sub {
	my ($s) = @_;
	$s->await_count(15);
	$s->change('SELECT');
  },
  sub {
	my ($s) = @_;
	$s->holds(
		q{(TABLE {t} UNION ALL VALUES (0, timestamptz '2024-01-01', 'foreign', 1))},
		'druid_load repairs buckets that were replaced, removed or added to');
	$s->expect($s->alert('gap'), qr/01T\S+ changed: Druid has 5 rows, the table 4/,
		'but only reports more rows in an old one');
	$s->sql(q{SELECT druid_load('{t}', mirror => true)});
  },
  sub { $_[0]->holds('{t}', 'which mirror removes') };

sub unuse
{
	my ($s, $interval) = @_;
	return $druid->call(POST => "$coordinator/datasources/" . $s->table . '/markUnused', { interval => $interval });
}

story vanished => { pin => q{refresh => '1 s'} },
  sub {
	my ($s) = @_;
	$s->sql('DELETE FROM {t} WHERE id < 20');
	$s->settle;
	unuse($s, '2024/2025');
  },
  sub {
	my ($s) = @_;
	$s->holds('{t}', 'a datasource that is dropped is loaded again, unasked', eventually => 1);
	$s->expect($s->settle . ' ' . $s->alert('gap'), qr/^differs .*01T\S+ missing.*lost history/s, 'and its history is reported');
  };

story asked => {},
  sub { unuse($_[0], '2024/2025') },
  sub { $_[0]->holds('{t}', 'druid_wait notices that too, with nothing written') };

story swept => { pin => q{refresh => '1 s', sweep => '2 s'} },
  sub { unuse($_[0], '2024-01-02/2024-01-03') },
  sub {
	my ($s) = @_;
	$s->wait_for(q{SELECT count(*) > 0 FROM druid.jobs WHERE contract = '{t}' AND kind = 'sweep' AND state = 'done'});
	$s->holds('{t}', 'a sweep finds a day that Druid has lost');
  };

story verified => { before => q{ALTER TABLE {t} ADD price float8 DEFAULT 1.5} },
  sub {
	my ($s) = @_;
	$s->sql(q{SELECT druid_pause('{t}')});
	for my $case (
		[ q{region = 'EU' WHERE id = 22}, 'region' ],
		[ 'qty = qty + 1 WHERE id = 22', 'qty' ],
		[ 'price = 1.5000001 WHERE id = 22', 'price' ],
		[ q{ts = ts + interval '1 ms' WHERE id = 22}, '__time' ],
		[ 'id = 43 - id WHERE id IN (21, 22)', '__time' ])
	{
		$s->expect($s->sql(<<~"SQL"), "02|$case->[1]|checksum", "druid_verify finds $case->[0]");
			BEGIN;
			UPDATE {t} SET $case->[0];
			SELECT to_char(bucket, 'DD'), column_name, measure FROM druid_verify('{t}') WHERE ok IS NOT TRUE;
			ROLLBACK
			SQL
	}
  };

tell_stories($node);
done_testing;
