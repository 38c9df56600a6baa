# A contract survives a dump, a template and pg_upgrade whole, and no copy
# writes to the original's datasource. PGD_NEW_INSTALL names the installation
# to upgrade to; by default it is this one.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use PostgreSQL::Test::Utils;
use Test::More;

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create;
my $directory = PostgreSQL::Test::Utils::tempdir;
my $no_worker = "SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pg_druid worker'";

$node->sql('CREATE DATABASE app; CREATE ROLE owner');
$node->install('app', role => 'PUBLIC', server => { overlord => $proxy->url });
my $source = PgDruid::Source->new($node, 'dumped', database => 'app');
my $held = PgDruid::Source->new($node, 'quarantined', database => 'app');
my $name = $source->name;

# A dump closes the gap that a dropped column leaves in the numbering.
$source->sql(<<~"SQL");
	ALTER TABLE $name ADD gap int, ADD note text;
	ALTER TABLE $name DROP gap;
	ALTER TABLE $name OWNER TO owner;
	GRANT USAGE ON FOREIGN SERVER druid TO owner;
	SELECT druid_alter('$name', owner => 'owner');
	SQL
$_->call('evolve') for $source, $held;
$_->call('wait') for $source, $held;
$source->sql(<<~"SQL");
	ALTER TABLE $name RENAME note TO remark;
	ALTER TABLE @{[ $held->name ]} ALTER n TYPE int USING n * 100;
	SQL
$source->call('wait');
$node->wait_for('SELECT count(*) FROM druid.job WHERE open', 0, 'app');

$node->sql('ALTER SYSTEM SET pg_druid.worker = off; SELECT pg_reload_conf()');
$node->wait_for($no_worker);
$source->add_row(31)->call('load');

# waiting_for is not stored: it says what this server's worker is doing.
my $records = <<~'SQL';
	SELECT * FROM druid.contracts ORDER BY name;
	SELECT * FROM druid.changes ORDER BY id;
	SELECT * FROM druid.batches ORDER BY contract, since;
	SELECT * FROM druid.alerts ORDER BY id;
	SELECT * FROM druid.staging ORDER BY contract, data::text;
	SELECT to_jsonb(j) - 'waiting_for' FROM druid.jobs j ORDER BY id;
	SELECT * FROM druid_drift() ORDER BY name;
	SQL
my $original = $source->sql($records);
like($original, qr/"kind": "load",[^\n]*"state": "queued".*\|values rewritten\|breaking\|/s, 'a job and a break wait');

$node->command_ok([ qw(pg_dump -Fc -f), "$directory/dump", 'app' ], 'pg_dump');
$node->command_ok([ qw(pg_dumpall -f), "$directory/all" ], 'pg_dumpall');
$node->sql('CREATE DATABASE serial; CREATE DATABASE parallel; CREATE DATABASE twin TEMPLATE app');
$node->command_checks_all([ qw(pg_restore --exit-on-error), @$_, "$directory/dump" ],
	0, [qr/^$/], [qr/^$/], "pg_restore @$_")
  for [qw(-d serial)], [qw(-j 4 -d parallel)];

my $elsewhere = PgDruid::Node->create(name => 'elsewhere');
$elsewhere->sql('DROP EXTENSION pg_druid CASCADE; DROP ROLE druid_reader');
$elsewhere->sql(slurp_file("$directory/all") =~ s/^CREATE ROLE postgres;//mr);

my %copies = (
	pg_dumpall => $source->in($elsewhere, 'app'),
	map { $_ => $source->in($node, $_) } qw(serial parallel twin));

# From here on, the original is paused, and every worker may run.
$source->call('pause');
my $requests = $proxy->requests;
$node->sql('ALTER SYSTEM RESET pg_druid.worker');
$_->restart for $node, $elsewhere;

for my $kind (sort keys %copies)
{
	my $copy = $copies{$kind};

	is($copy->sql($records), $original, "$kind: the records are whole");
	like($copy->wait_error, qr/is paused: this database is a copy.*druid_resume/s, "$kind: paused");
	$copy->sql(<<~"SQL");
		ALTER TABLE $name RENAME remark TO comment;
		INSERT INTO $name VALUES ('2024-01-11', 999);
		CREATE TABLE fresh (at timestamptz);
		SELECT druid_pin('fresh');
		SQL
	is($copy->sql('SELECT change, class FROM druid.changes ORDER BY id DESC LIMIT 1'),
		'renamed|compatible', "$kind: DDL is followed");
}
$_->wait_for($no_worker) for $node, $elsewhere;
is(scalar $proxy->requests, $requests, 'no copy sends anything');

$_->call('resume') for values %copies;
$_->until_status("state = 'paused'") for values %copies;
is($druid->value("SELECT count(*) FROM $name"),
	30, 'resumed while jdbc_url leads to the original, each pauses again and writes nothing');
$source->call('resume')->arrives("the original's job finishes");

$source->call('pause');
$copies{parallel}
  ->sql("ALTER SERVER druid OPTIONS (SET jdbc_url '@{[ $node->jdbc_url('parallel') ]}')");
$copies{parallel}->call('resume')->arrives('a copy that jdbc_url leads to takes over');
$source->call('resume');
$copies{parallel}->call('pause');
$source->call('wait');

# pg_upgrade.
$node->wait_for('SELECT count(*) FROM druid.job WHERE open', 0, 'app');
$original = $source->sql($records =~ s/^.*druid.jobs.*$//mr);
$_->stop for $node, $elsewhere;

my $upgraded = PgDruid::Node->new('upgraded', install_path => $ENV{PGD_NEW_INSTALL});
$upgraded->init(extra => [ qw(--username=postgres --encoding=UTF8 --no-locale --auth-host=scram-sha-256),
	$ENV{PGD_NEW_INSTALL} ? '--no-data-checksums' : () ]);
$upgraded->append_conf('postgresql.conf', <<~'CONF');
	shared_preload_libraries = 'pg_druid'
	listen_addresses = '127.0.0.1'
	timezone = 'UTC'
	CONF
chdir $directory or die "could not enter $directory: $!";
$upgraded->command_ok(
	[
		'pg_upgrade', '-b', $node->config_data('--bindir'),
		'-d', $node->data_dir, '-D', $upgraded->data_dir, '-s', $node->host,
		'-p', $node->port, '-P', $upgraded->port
	],
	'pg_upgrade');
chdir '/' or die "could not leave $directory: $!";
$upgraded->append_conf('postgresql.conf', 'pg_druid.worker = off');
$upgraded->start;

$source = $source->in($upgraded, 'app');
is($source->sql($records =~ s/^.*druid.jobs.*$//mr), $original, 'upgraded, the records are whole');
$source->sql("ALTER SERVER druid OPTIONS (SET jdbc_url '@{[ $upgraded->jdbc_url('app') ]}')");
$upgraded->append_conf('postgresql.conf', 'pg_druid.worker = on');
$upgraded->restart;
$source->add_row(32)->call('load')->arrives('and the contract carries on unasked');
is($source->in($upgraded, 'twin')->status('state'), 'paused', 'while a copy is still a copy');

done_testing;
