# druid_sql reads a contract's versions as one table.
use strict;
use warnings;
use PgDruid::Story qw(story tell_stories);
use PgDruid::Test;
use Test::More;

my $node = PgDruid::Node->create(conf => "pg_druid.max_tasks = 8\n");

sub versions
{
	my ($s) = @_;
	$s->settle;
	return $s->sql(q{SELECT druid_sql('{t}')});
}

# Finer buckets carry nothing over, so each version has rows of its own.
story three => {
	pin => q{segment_granularity => 'month'},
	before => <<~'SQL'
		ALTER TABLE {t} ADD "it's ""odd""" int, ADD tags text[], ADD doc jsonb, ADD label text;
		UPDATE {t} SET "it's ""odd""" = id, tags = ARRAY[region, 'a'], label = 'x',
		               doc = jsonb_build_object('n', id);
		SQL
  },
  sub {
	my ($s) = @_;
	$s->same('SELECT count(*) FROM {t}', 'SELECT COUNT(*) FROM (' . versions($s) . ')', 'one version');
	$s->remember;
	$s->sql(<<~'SQL');
		DELETE FROM {t} WHERE ts < '2024-01-02 12:00';
		ALTER TABLE {t} ALTER qty TYPE text, ALTER label TYPE text[] USING ARRAY[label, 'y'];
		SELECT druid_alter('{t}', segment_granularity => 'day');
		SQL
	$s->evolve;
  },
  sub {
	my ($s) = @_;
	my $all = versions($s);
	$s->same(
		q{SELECT id, qty::text, "it's ""odd""", tags,
		         CASE WHEN id > 23 THEN ARRAY[label, 'y'] END FROM {t}_was},
		qq{SELECT id, qty, "it's ""odd""", tags, label FROM ($all)},
		'two versions give each row once, in the newer types');
	$s->same(
		'SELECT count(*) FROM {t}_was',
		'SELECT ' . @{ PgDruid::Druid->new->sql($all) },
		'the query runs as it stands');
	$s->sql(<<~'SQL');
		DELETE FROM {t} WHERE ts < '2024-01-04';
		ALTER TABLE {t} ALTER qty TYPE bigint USING qty::bigint;
		SELECT druid_alter('{t}', segment_granularity => 'hour');
		SQL
	$s->evolve;
  },
  sub {
	my ($s) = @_;
	my $all = versions($s);
	$s->same(
		q{SELECT tags, count(*), sum(qty), sum(id) FROM {t}_was WHERE id <> 12 GROUP BY 1},
		qq{SELECT tags, COUNT(*), SUM(qty), SUM(JSON_VALUE(doc, '\$.n' RETURNING BIGINT))
		   FROM ($all) WHERE id <> 12 GROUP BY 1},
		'three do under an aggregate');
  };

story rollup => {
	pin => <<~'SQL'
		dimensions => '{region}', query_granularity => 'day',
		metrics => '[{"type": "count", "name": "n"},
		  {"type": "longSum", "name": "total", "fieldName": "qty"},
		  {"type": "HLLSketchBuild", "name": "hll", "fieldName": "id"}]'
		SQL
  },
  sub {
	my ($s) = @_;
	$s->remember;
	$s->sql(<<~'SQL');
		DELETE FROM {t} WHERE ts < '2024-01-03 12:00';
		SELECT druid_alter('{t}', query_granularity => 'hour');
		SQL
	$s->evolve;
  },
  sub {
	my ($s) = @_;
	$s->same(
		'SELECT extract(day FROM ts), count(*), sum(qty) FROM {t}_was GROUP BY 1',
		'SELECT EXTRACT(DAY FROM __time), SUM(n), SUM(total) FROM (' . versions($s) . ') GROUP BY 1',
		'a day that the new version has only part of is read from the old');
	$s->expect($s->messages(q{SELECT druid_sql('{t}')}), qr/NOTICE: .*leaves out "hll"/,
		'a sketch is left out, not half there');
  };

tell_stories($node);
done_testing;
