# A dropped column freezes nothing, and its values are never lost.
use strict;
use warnings;
use PgDruid::Story qw(story tell_stories);
use PgDruid::Test;
use Test::More;

my $node = PgDruid::Node->create(conf => "pg_druid.max_tasks = 8\n");

sub archives
{
	my ($s) = @_;
	return $s->sql(<<~'SQL');
		SELECT string_agg(datasource || ' ' || archived::text, ', ' ORDER BY datasource) FROM druid.versions
		WHERE contract = '{t}' AND state = 'archive'
		SQL
}

story dropped => {},
  sub {
	my ($s) = @_;
	$s->remember;
	$s->expect($s->messages('ALTER TABLE {t} DROP region'), qr/first copied to "@{[ $s->table ]}_archive_r1"/, 'the prompt names the archive');
	$s->holds('{t}_was', 'the drop alone empties nothing');
	$s->expect($s->task_count . archives($s), 1, 'and sends no task');
	$s->sql('UPDATE {t} SET qty = 0 WHERE id IN (21, 51)');
  },
  sub {
	my ($s) = @_;
	$s->holds('{t}', 'updates of any age follow', columns => 'id, qty');
	$s->expect(archives($s) . $s->alerts, '{t}_archive_r1 {region}', 'druid.versions has the archive');
	$s->same('SELECT id, region, qty FROM {t}_was WHERE id / 10 IN (2, 5)', 'SELECT id, region, qty FROM {t}_archive_r1',
		'which has those buckets as they were');
	$s->sql(q{ALTER TABLE {t} DROP qty; ALTER TABLE {t} ADD tier text DEFAULT 'free'});
  },
  sub {
	my ($s) = @_;
	$s->holds('{t}', 'so does a default, after a second drop', columns => 'id, tier');
	$s->expect(archives($s), '{t}_archive_r1 {region}, {t}_archive_r2 {qty}', 'which has an archive of its own');
	$s->same('SELECT id, region FROM {t}_was', 'SELECT id, region FROM {t}_archive_r1', 'the first has every value');
	$s->same('SELECT id, qty * (id NOT IN (21, 51))::int FROM {t}_was', 'SELECT id, qty FROM {t}_archive_r2', 'and so has the second');
  };

story rolled => { pin => q{dimensions => '{region}', query_granularity => 'day', metrics => '{"type": "longSum", "fieldName": "qty"}'} },
  sub {
	my ($s) = @_;
	$s->remember;
	$s->sql('DELETE FROM {t} WHERE id < 20; ALTER TABLE {t} DROP region; UPDATE {t} SET qty = qty + 1');
  },
  sub {
	my ($s) = @_;
	$s->settle;
	$s->same('SELECT count(*), sum(qty + (id > 20)::int) FROM {t}_was', 'SELECT SUM("count"), SUM(qty) FROM {t}', 'totals follow under rollup');
	$s->same('SELECT region, count(*), sum(qty) FROM {t}_was WHERE id > 20 GROUP BY 1',
		'SELECT region, SUM("count"), SUM(qty) FROM {t}_archive_r1 GROUP BY 1', 'and the archive has the old ones');
  };

story moved => {},
  sub {
	my ($s) = @_;
	$s->remember;
	$s->sql(q{ALTER TABLE {t} DROP region; UPDATE {t} SET ts = ts + interval '9 days' WHERE id / 10 = 2});
  },
  sub {
	my ($s) = @_;
	$s->holds('{t}', 'a day is moved', columns => 'id, qty');
	$s->same('SELECT id, region FROM {t}_was WHERE id / 10 = 2', 'SELECT id, region FROM {t}_archive_r1', 'after its values are archived');
  };

story excluded => {},
  sub { $_[0]->sql(q{SELECT druid_alter('{t}', exclude => '{region}'); UPDATE {t} SET qty = 0 WHERE id = 21}) },
  sub {
	my ($s) = @_;
	$s->holds('{t}', 'an excluded column freezes nothing', columns => 'id, qty');
	$s->expect(archives($s), '', 'and needs no archive, as the table has it');
  };

story taken => {},
  sub {
	my ($s) = @_;
	local $s->{table} = $s->table . '_archive_r1';
	$s->intrude(2);
	$s->await_count(1);
  },
  sub {
	my ($s) = @_;
	$s->remember;
	$s->sql('ALTER TABLE {t} DROP region; UPDATE {t} SET qty = 0 WHERE id = 21');
	$s->expect($s->error(q{SELECT druid_wait('{t}')}), qr/_archive_r1" already has other rows/, 'an archive overwrites nothing');
	$s->same('SELECT id, region FROM {t}_was', 'SELECT id, region FROM {t}', 'and the load waits for it');
  };

tell_stories($node);
done_testing;
