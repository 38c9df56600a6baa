# Rows that leave PostgreSQL: which of them leave Druid too.
use strict;
use warnings;
use PgDruid::Story qw(story tell_stories);
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(conf => "pg_druid.max_tasks = 8\n");
$node->create_server('slow', server => { overlord => $proxy->url });

my $direct = q{server => 'druid'};
my $partitioned = join "\n",
  'CREATE TABLE {t} (id int, ts timestamptz, region text, qty int) PARTITION BY RANGE (ts);', map {
	sprintf "CREATE TABLE {t}_%d PARTITION OF {t} FOR VALUES FROM ('2024-01-%d') TO ('2024-01-%d');",
	  $_, $_, $_ + 1
  } 1 .. 7;

story partitions => { pin => $direct, create => $partitioned },
  sub {
	my ($s) = @_;
	$s->remember;
	$s->expect($s->messages(<<~'SQL'), '', 'retention of loaded rows says nothing');
		DROP TABLE {t}_1;
		ALTER TABLE {t} DETACH PARTITION {t}_2;
		TRUNCATE {t}_5;
		SELECT druid_load('{t}');
		SQL
	$s->holds('{t}_was', 'and erases nothing');
	$s->expect($s->ledger, '1 kept, 2 kept, 3 verified, 4 verified, 5 kept emptied', 'the buckets are kept');
	$s->expect($s->task_count, 1, 'with no task');
	$s->expect(
		$s->alert('gap'),
		qr/loaded\n?.2024-01-05\S+ emptied: [^\n]*\n?.These buckets [^\n]*\n?.To replace/s,
		'only the recent one is worth an alert');
	$s->change(
		q{ALTER TABLE {t} ATTACH PARTITION {t}_2 FOR VALUES FROM ('2024-01-02') TO ('2024-01-03')});
	$s->settle;
	$s->expect($s->ledger, qr/2 verified/, 'rows that come back are recognised');
	$s->add_days(6, 7);
	$s->sql(q{SELECT druid_load('{t}', '2024-01-06', '2024-01-07')});
  },
  sub {
	my ($s) = @_;
	$s->settle;
	$s->expect($s->messages('DROP TABLE {t}_6'), '', 'nor if only their own range was loaded');
	$s->expect(
		$s->messages('TRUNCATE {t}_7'),
		qr/WARNING:  rows of .* were removed before Druid had them.*at least 4 in "\w+_7"/s,
		'truncating rows that were never loaded warns');
	$s->expect($s->alert('loss'), qr/Removed by postgres: TRUNCATE \w+_7/, 'and opens an alert');
	$s->add_days(7, 7);
	$s->expect($s->messages('DROP TABLE {t}_7'), qr/at least 4 in/, 'so does dropping them');

	my ($writer, $eraser) = map { $s->session } 1, 2;
	$writer->query_safe($s->expand(q{BEGIN; INSERT INTO {t} (id, ts) VALUES (59, '2024-01-05 01:00')}));
	$eraser->query_until(qr/sent/, $s->expand("\\echo sent\nTRUNCATE {t}_5;\n"));
	$s->wait_for(q{SELECT count(*) FROM pg_locks WHERE relation = '{t}_5'::regclass AND NOT granted}, 1);
	$writer->query_safe('COMMIT');
	$eraser->query('SELECT');
	$_->quit for $writer, $eraser;
	$s->expect($s->alert('loss'), qr/at least 1 in "\w+_5"/, 'a row counts that was committed while TRUNCATE waited');
  };

story edge => { pin => "$direct, lookback => '1 year'" },
  sub {
	my ($s) = @_;
	$s->remember;
	$s->change(q{DELETE FROM {t} WHERE ts < '2024-01-02 12:00' OR id = 33});
	$s->sql('DELETE FROM {t}_was WHERE id = 33');
  },
  sub {
	my ($s) = @_;
	$s->holds('{t}_was', 'within lookback the oldest edge is kept, and a correction mirrored');
	$s->expect($s->ledger . $s->alerts, '1 kept, 2 kept, 3 verified, 4 verified, 5 verified',
		'with no gap');
	$s->change(q{DELETE FROM {t} WHERE id = 31 OR ts < '2024-01-03'; } . <<~'SQL');
		INSERT INTO {t} SELECT 35 + n, '2024-01-03 23:00', 'eu', 1 FROM generate_series(0, 2) n
		SQL
	$s->holds('{t}_was', 'new rows do not hide retention');
	$s->expect($s->ledger, qr/3 kept gained/, 'they are a gap');
  };

story stray => { pin => "$direct, lookback => '1 year'", before => q{INSERT INTO {t} VALUES (0, '1970-01-01', 'eu', 0)} },
  sub { $_[0]->remember; $_[0]->change('DELETE FROM {t} WHERE id BETWEEN 1 AND 22') },
  sub { $_[0]->holds('{t}_was', 'a stray old row does not make a correction of retention') };

story dates => {
	pin => "$direct, lookback => '1 year'",
	create => 'CREATE TABLE {t} (id int, ts date, region text, qty int)'
  },
  sub { $_[0]->remember; $_[0]->change('DELETE FROM {t} WHERE id < 13') },
  sub { $_[0]->holds('{t}_was', 'retention is kept where all rows of a bucket have one time') };

story gaps => { pin => $direct },
  sub {
	my ($s) = @_;
	$s->remember;
	$s->change('DELETE FROM {t} WHERE id IN (22, 31, 32, 33, 34)');
	$s->settle;
	$s->change(q{INSERT INTO {t} VALUES (35, '2024-01-03 12:00', 'late', 1)});
	$s->holds('{t}_was', 'old buckets that lost rows stay as they are');
	$s->expect($s->ledger, '1 verified, 2 kept thinned, 3 kept gained, 4 verified, 5 verified',
		'the ledger shows the gaps');
	my $alert = $s->alert('gap');
	$s->expect(
		$alert,
		qr/02T\S+ thinned: Druid has 4 rows, the table 3\.\n.*03T\S+ gained: Druid has 4 rows, the table 1/,
		'and so does one alert');

	$s->sql(q{SELECT druid_dismiss(id) FROM druid.alerts WHERE contract = '{t}'});
	$s->change('SELECT');
	$s->settle;
	$s->expect($s->alerts, '', 'dismissed, it stays closed');
	$s->change('DELETE FROM {t} WHERE id = 23');
	$s->settle;
	$s->expect($s->alerts, 'gap', 'until there is more to say');
	$s->sql($alert =~ /(SELECT druid_load\(.*?\))/);
  },
  sub {
	my ($s) = @_;
	$s->holds(
		'(SELECT * FROM {t}_was WHERE id NOT IN (22, 23))',
		'the call in the alert mirrors one bucket');
	$s->sql(q{DELETE FROM {t} WHERE id < 20; SELECT druid_load('{t}', mirror => true)});
  },
  sub {
	my ($s) = @_;
	$s->holds('{t}', 'a load with mirror follows every delete');
	$s->expect($s->alerts, '', 'and closes the alert');
  };

story mistyped => { pin => $direct },
  sub { $_[0]->change(q{INSERT INTO {t} VALUES (99, '2402-01-05 05:00', 'eu', 1000)}) },
  sub { $_[0]->settle; $_[0]->change(q{UPDATE {t} SET ts = '2024-01-05 05:00' WHERE id = 99}) },
  sub { $_[0]->holds('{t}', 'a row that is moved out of the future counts once') };

story to_mirror => { pin => $direct },
  sub {
	my ($s) = @_;
	$s->expect(
		$s->messages(q{SELECT druid_alter('{t}', on_delete => 'mirror')}),
		qr/WARNING:  narrowing.*Druid loses every row that the table lacks/s, 'it is told what mirror will erase');
	$s->expect(
		$s->sql(q{SELECT kind FROM druid.jobs WHERE contract = '{t}' AND since = '-infinity' AND kind <> 'sweep' ORDER BY id DESC LIMIT 1}),
		'change', 'and a job that druid_wait waits for covers all time');
  };

story mirror => { pin => "$direct, on_delete => 'mirror'" },
  sub { $_[0]->change('DELETE FROM {t} WHERE id < 23 OR id = 33 OR id > 50') },
  sub {
	my ($s) = @_;
	$s->holds('{t}', 'on_delete => mirror follows every delete');
	$s->expect($s->alerts, '', 'with no alert');
  };

story dropped => { pin => $direct },
  sub {
	my ($s) = @_;
	$s->remember;
	$s->change('ALTER TABLE {t} DROP region; UPDATE {t} SET qty = 0 WHERE id IN (21, 51)');
	$s->sql(<<~'SQL');
		UPDATE {t}_was SET qty = 0 WHERE id = 51;
		UPDATE {t}_was SET region = NULL WHERE id > 50;
		SQL
  },
  sub {
	my ($s) = @_;
	$s->holds('{t}_was', 'a dropped dimension keeps its history beyond lookback');
	$s->expect($s->ledger, qr/^1 kept, 2 kept changed, 3 kept, .*5 verified/, 'in kept buckets');
	$s->expect($s->alerts, 'gap', 'and a change to one is reported');
  };

story race => { pin => q{server => 'slow'} },
  sub {
	my ($s) = @_;
	my $held = $proxy->on(POST => qr{/task$}, containing => qr/race_/, hold => 'request');
	$s->remember;
	$s->change(<<~'SQL');
		INSERT INTO {t} SELECT 15 + n, '2024-01-01 12:00', 'eu', 1 FROM generate_series(0, 1) n
		SQL
	$proxy->wait_for($held);
	$s->expect($s->ledger, qr/^1 loading/, 'a bucket with a task is loading');
	$s->sql('DELETE FROM {t} WHERE id < 13');
	$proxy->release($held);
  },
  sub {
	my ($s) = @_;
	$s->holds('{t}_was', 'retention between the plan and the read erases nothing');
	$s->expect($s->ledger, qr/^1 kept changed/, 'and the rows that were to be added are a gap');
  };

story never_read => { pin => q{server => 'slow'} },
  sub {
	my ($s) = @_;
	my $held = $proxy->on(POST => qr{/task$}, containing => qr/never_read/, hold => 'request');
	$s->add_days(6, 6);
	$s->change('SELECT');
	$proxy->wait_for($held);
	$s->sql('DELETE FROM {t} WHERE id > 60');
	$proxy->release($held);
  },
  sub {
	my ($s) = @_;
	$s->settle;
	$s->change('SELECT');
	$s->expect($s->alert('loss'), qr/06T\S+ had 4 rows/, 'a bucket emptied before Druid read it');
  };

tell_stories($node);
done_testing;
