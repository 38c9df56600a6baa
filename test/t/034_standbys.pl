# Druid reads a standby; a promoted standby carries on; a physical clone does
# not write to the original's datasource.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $primary = PgDruid::Node->create(name => 'primary', init => { allows_streaming => 1 });
my $source = PgDruid::Source->new($primary, 'physical', pin => "on_delete => 'mirror'");
my $name = $source->name;

$source->call('evolve')->call('wait');
$primary->backup('backup');

sub from_backup
{
	my ($node_name, %options) = @_;
	my $node = PgDruid::Node->new($node_name);

	$node->init_from_backup($primary, 'backup', %options);
	$node->append_conf('postgresql.conf', "listen_addresses = '127.0.0.1'");
	$node->start;
	return $node;
}

sub lead_to
{
	my ($node, $target) = @_;
	return $node->sql("ALTER SERVER druid OPTIONS (SET jdbc_url '@{[ $target->jdbc_url ]}')");
}

my %clones = (
	'on the same timeline' => from_backup('started'),
	'on a new timeline' => from_backup('promoted', has_streaming => 1));
$clones{'on a new timeline'}->promote;

# One would add a row, and the other would empty every bucket.
$source->in($clones{'on a new timeline'})->add_row(999)->call('load');
$clones{'on the same timeline'}->sql("DELETE FROM $name; SELECT druid_load('$name')");
for my $kind (sort keys %clones)
{
	like(
		$source->in($clones{$kind})->wait_error,
		qr/is paused: this database is a copy/,
		"a clone $kind pauses itself");
	$source->is_in_druid('and has written nothing');
	$clones{$kind}->stop;
}

my $standby = from_backup('standby', has_streaming => 1);
lead_to($primary, $standby);
$source->add_row(31)->call('load')->arrives('Druid reads a standby');

$standby->sql('SELECT pg_wal_replay_pause()');
$source->add_row(32)->call('load');
$standby->wait_for(<<~'SQL', 1);
	SELECT count(*) FROM pg_stat_activity
	WHERE usename = 'druid_reader' AND wait_event_type = 'Extension'
	SQL
$standby->sql('SELECT pg_wal_replay_resume()');
$source->arrives('and waits for one that is behind');

$primary->wait_for_catchup($standby);
is($source->in($standby)->status('state'), 'ready', 'a standby shows the status');
like(
	$standby->error("SELECT druid_evolve('$name')"),
	qr/read-only transaction/,
	'but takes no work');

# Druid gets a row that the standby never does.
lead_to($primary, $primary);
$source->call('wait');
$primary->wait_for_catchup($standby);
$standby->stop;
$source->add_row(33)->call('load')->arrives('the primary loads one more row');
$primary->stop('immediate');
$standby->start;
$standby->promote;

# Until jdbc_url is mended, Druid tries the server that is gone.
$source = $source->in($standby);
$standby->wait_for("SELECT count(*) FROM druid.jobs WHERE kind = 'probe' AND tasks <> '{}'", 1);
lead_to($standby, $standby);
$source->arrives('after a failover, Druid loses what PostgreSQL lost');
$source->add_row(34)->call('load')->arrives('and the promoted standby carries on');

done_testing;
