# A source that is slow, raises errors, changes hands or is swapped for another.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $druid = PgDruid::Druid->new;
my $broker = PgDruid::Proxy->new($druid->broker);
my $node = PgDruid::Node->create;

sub set
{
	my ($setting) = @_;
	return $node->sql("ALTER SYSTEM $setting; SELECT pg_reload_conf()");
}

{
	set(q{SET pg_druid.task_timeout = '1s'});
	my $slow = PgDruid::Source->new($node, 'slow', gated => 1);
	like(
		$slow->hold('worker', 'scanner')->call('evolve')->wait_error,
		qr/took longer than pg_druid.task_timeout.*Index its time column/s,
		'a scan that outlasts task_timeout fails its job');
	set('RESET pg_druid.task_timeout');
	$slow->hold->call('evolve')->arrives('and loads once it is quicker');
}

for my $error (qw(query_canceled division_by_zero))
{
	my $raising = PgDruid::Source->new($node, $error, gated => 1);
	my $name = $raising->name;
	$node->sql(<<~"SQL");
		CREATE OR REPLACE FUNCTION ${name}_gate() RETURNS boolean LANGUAGE plpgsql AS \$\$
		BEGIN
			IF EXISTS (TABLE public.${name}_held) THEN
				RAISE $error USING MESSAGE = 'the remote side gave up';
			END IF;
			RETURN true;
		END \$\$;
		SQL
	$raising->hold('worker')->call('evolve')->until_status(q{error = 'the remote side gave up'});
	is($node->sql("SELECT bool_or(attempts > 0) FROM druid.jobs WHERE contract = '$name'"),
		't', "a source that raises $error is counted, and shown");
	$raising->hold->call('evolve')->arrives('and loads once it stops');
}

{
	my $table = $druid->unique_name('handed');
	$node->sql(<<~"SQL");
		CREATE ROLE alice; CREATE ROLE bob;
		CREATE USER MAPPING FOR PUBLIC SERVER druid
			OPTIONS (jdbc_user 'druid_reader', jdbc_password '@{[ $node->reader_password ]}');
		GRANT USAGE ON FOREIGN SERVER druid TO alice, bob;
		CREATE TABLE $table AS SELECT now() AS at, 1 AS n, 'public' AS note;
		ALTER TABLE $table OWNER TO alice;
		SET ROLE alice;
		SELECT druid_evolve(druid_pin('$table', refresh => '1 s'));
		SELECT druid_wait('$table');
		SQL
	like(
		$node->messages("ALTER TABLE $table OWNER TO bob; INSERT INTO $table VALUES (now(), 2, 'secret')"),
		qr/WARNING: .* may no longer read .*druid_alter\('$table', owner => 'bob'\)/s,
		'the prompt says that a contract has lost its table');
	like($node->error("SELECT druid_wait('$table')"), qr/may no longer read/, 'and it fails');
	is($druid->value("SELECT COUNT(*) FROM $table"), 1, "without loading the new owner's rows");

	$node->sql("GRANT SELECT ON $table TO alice; SELECT druid_evolve('$table'); SELECT druid_wait('$table')");
	my $totals = "SELECT count(*), sum(n) FROM $table";
	same_rows($node, $totals, $totals, 'SELECT on the table is enough to go on');

	$node->sql(<<~"SQL");
		REVOKE SELECT ON $table FROM alice;
		ALTER TABLE $table ALTER n TYPE text USING n || 'secret';
		INSERT INTO $table VALUES (now(), 3, 'secret');
		SQL
	$node->wait_for("SELECT state = 'quarantined' AND error ~ 'may no longer read' FROM druid.status WHERE name = '$table'");
	is($node->sql('SELECT count(*) FROM druid.staged_batch'), 0, 'nothing is staged for the former owner');
	unlike($node->sql('SET ROLE alice; TABLE druid.changes; TABLE druid.alerts'),
		qr/secret/, "who is not shown the new owner's DDL");

	$node->sql("SELECT druid_alter('$table', owner => 'bob')");
	$node->wait_for('SET ROLE bob; SELECT count(*) FROM druid.staging', 3);
	$node->sql("ALTER TABLE $table OWNER TO alice");
	is($node->sql('SET ROLE bob; SELECT count(*) FROM druid.staging'), 0, 'staged rows are hidden once the table is lost');
}

# druid_verify locks the source, asks the Broker, and then reads the source by name.
$node->create_server('held', server => { broker => $broker->url });
for my $twin ('at timestamptz, note int', 'at timestamptz, note text')
{
	my $table = $druid->unique_name('swapped' . length $twin);
	$node->sql(<<~"SQL");
		CREATE SCHEMA one; CREATE SCHEMA two;
		CREATE TABLE one.$table AS SELECT now() AS at, 'x' AS note;
		CREATE TABLE two.$table ($twin);
		INSERT INTO two.$table VALUES (now(), '7');
		SELECT druid_evolve(druid_pin('one.$table', server => 'held', refresh => '0'));
		SELECT druid_wait('$table');
		SQL
	my $question = $broker->on(POST => qr{/druid/v2}, hold => 'request');
	my $session = $node->background_psql('postgres', on_error_stop => 0);
	$session->query_until(qr/sent/, "\\echo sent\nSELECT count(*) FROM druid_verify('$table');\n");
	$broker->wait_for($question);
	$node->sql('ALTER SCHEMA one RENAME TO old; ALTER SCHEMA two RENAME TO one');
	$broker->release;
	like(
		$session->query_until(qr/over/, "\\echo :LAST_ERROR_SQLSTATE :LAST_ERROR_MESSAGE, over\n"),
		qr/40001 .* was replaced or changed while it was being read/,
		"a table ($twin) that takes the source's name during a read is an error");
	$session->quit;
	$node->sql("SELECT druid_unpin('$table'); DROP SCHEMA one, old CASCADE");
}

{
	my $table = $druid->unique_name('rejecting');
	$node->sql(<<~"SQL");
		CREATE EXTENSION postgres_fdw;
		CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '@{[ $node->host ]}', port '@{[ $node->port ]}', dbname 'postgres');
		CREATE USER MAPPING FOR postgres SERVER self;
		CREATE TABLE log (n int);
		CREATE FOREIGN TABLE remote_log (n int) SERVER self OPTIONS (table_name 'log');
		CREATE TABLE $table AS SELECT now() AS at, 1 AS n;
		SELECT druid_pin('$table', server => 'druid', on_breaking => 'reject');
		SQL
	like($node->error("BEGIN; ALTER TABLE $table ALTER n TYPE text; INSERT INTO remote_log VALUES (1); COMMIT"),
		qr/rejects a breaking change/, 'a break is rejected');
	is($node->sql('SELECT count(*) FROM log'), 0, 'before postgres_fdw commits the same transaction');
}

unlike(slurp_file($node->logfile), qr/terminated by signal/, 'no process crashed');

done_testing;
