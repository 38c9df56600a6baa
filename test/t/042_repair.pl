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

tell_stories($node);
done_testing;
