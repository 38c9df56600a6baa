# The change log: every route of a write reaches Druid, and users' tools do not notice it.
use strict;
use warnings;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(append_to_file run_command);
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create(init => { allows_streaming => 'logical' });
my ($table, $mirror) = map { $druid->unique_name($_) } qw(logged mirror);
my $triggers = q{SELECT count(*) FROM pg_trigger WHERE tgname ~ '^pg_druid' AND tgenabled = 'A'};
my $log_size = 'SELECT count(*) FROM druid.change_log';

sub sql { my ($sql) = @_; return $node->sql($sql =~ s/\bT(?=\b|_)/$table/gr); }

sub arrives
{
	my ($name, $contract) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$contract //= $table;
	$node->sql("SELECT druid_wait('$contract')");
	return same_rows(
		$node, "SELECT extract(epoch FROM at)::int8 * 1000, id, n FROM $table",
		"SELECT TIMESTAMP_TO_MILLIS(__time), id, n FROM $contract", $name);
}

# A row on each of 30 days, in a partition whose columns are in another order.
sql(<<~"SQL");
	CREATE ROLE app;
	GRANT CREATE ON SCHEMA public TO app;
	CREATE TABLE T (at timestamptz, id int, n int) PARTITION BY RANGE (at);
	CREATE TABLE T_jan (n int, id int, at timestamptz);
	ALTER TABLE T ATTACH PARTITION T_jan FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
	ALTER TABLE T_jan REPLICA IDENTITY FULL, OWNER TO app;
	INSERT INTO T SELECT timestamptz '2024-01-01' + id * interval '1 day', id, 0 FROM generate_series(0, 29) id;
	SELECT druid_evolve(druid_pin('T'));
	SELECT druid_evolve(druid_pin('T', name => '$mirror', on_delete => 'mirror', segment_granularity => 'week'));
	SELECT druid_wait(name) FROM druid.status;
	SQL
is(sql("$triggers; $log_size; SELECT bool_and(change_log) FROM druid.contracts"), "3\n0\nt",
	'two contracts share three triggers, and a load empties the log');

# Each route writes a day of its own, so that none is covered by another.
sql(<<~'SQL');
	COPY T FROM STDIN;
	2024-01-02 12:00	101	1
	\.
	INSERT INTO T_jan VALUES (1, 102, '2024-01-03 12:00');
	SET session_replication_role = replica; UPDATE T SET n = 1 WHERE id = 3; RESET session_replication_role;
	DO $$ BEGIN UPDATE T SET n = 1 WHERE id = 5; EXCEPTION WHEN division_by_zero THEN END $$;
	BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE T SET n = 1 WHERE id = 6; COMMIT;
	ALTER TABLE T_jan DISABLE TRIGGER ALL; UPDATE T SET n = 1 WHERE id = 7; ALTER TABLE T_jan ENABLE TRIGGER ALL;
	REVOKE ALL ON ALL FUNCTIONS IN SCHEMA druid FROM PUBLIC; GRANT EXECUTE ON FUNCTION druid.read TO PUBLIC;
	SET ROLE app;
	ALTER TABLE T_jan DISABLE TRIGGER ALL; UPDATE T_jan SET n = 1 WHERE id = 8; ALTER TABLE T_jan ENABLE TRIGGER ALL;
	RESET ROLE;
	BEGIN; UPDATE T SET n = 1 WHERE id = 4; PREPARE TRANSACTION 'later';
	SQL
sql('MERGE INTO T USING (SELECT 9 AS id) s ON T.id = s.id WHEN MATCHED THEN UPDATE SET n = 1')
  if $node->pg_version->major >= 15;
sql('CREATE TABLE before AS SELECT since, task FROM druid.batches WHERE contract = $$T$$');
arrives('COPY, MERGE, a partition, a replica, a subtransaction and DISABLE TRIGGER ALL are logged');
is(sql('SELECT min(since)::date, max(since)::date < $$2024-01-11$$ FROM druid.batches b JOIN before USING (since) WHERE contract = $$T$$ AND b.task <> before.task'),
	'2024-01-02|t', 'and only their days are loaded');
arrives('for each contract', $mirror);
$node->restart;
sql(q{COMMIT PREPARED 'later'});
arrives('so is a transaction that was prepared before a restart');

sql(<<~'SQL');
	CREATE TABLE T_old (LIKE T);
	INSERT INTO T_old VALUES ('2023-06-01', 200, 1);
	ALTER TABLE T ATTACH PARTITION T_old FOR VALUES FROM ('2023-01-01') TO ('2024-01-01');
	SQL
arrives('an attached partition is loaded');
sql('UPDATE T_old SET n = 2');
arrives('and logged from then on');

# A writer that finds its bucket in the log adds nothing, and must still be seen.
my $writer = $node->background_psql('postgres');
for my $round (1 .. 3)
{
	$writer->query_safe("UPDATE $table SET n = n + 1 WHERE id = 12;" x 3);
	arrives("a session that remembers the log is seen, round $round");
}

# A partition that is being written cannot be given its triggers yet.
sql('CREATE TABLE T_feb PARTITION OF T FOR VALUES FROM ($$2024-02-01$$) TO ($$2024-03-01$$)');
$writer->query_safe("BEGIN; INSERT INTO $table VALUES ('2024-02-02', 300, 1)");
sql(q{INSERT INTO T VALUES ('2024-02-03', 301, 1)});
arrives('a partition that cannot be locked is compared all the same');
$writer->query_safe('COMMIT');
arrives('until its writer has committed');
is(sql($triggers), 9, 'and it has its triggers');

sql('CREATE TABLE T_mar PARTITION OF T FOR VALUES FROM ($$2024-03-01$$) TO ($$2024-04-01$$)');
$writer->query_safe("BEGIN; INSERT INTO $table VALUES ('2024-03-02', 302, 1)");
sql(q{INSERT INTO T VALUES ('2024-03-03', 303, 1)});
arrives('another that cannot be locked', $mirror);
$writer->query_safe('ROLLBACK');
sql('DROP TABLE T_mar');
arrives('is missed when it is dropped before it has any', $mirror);

# Maintenance of the log delays a commit, and does not fail it.
$writer->query_safe('BEGIN; REINDEX TABLE druid.change_log');
my $hurried = $node->background_psql('postgres');
$hurried->query_until(qr/sent/, "\\echo sent\nSET lock_timeout = '1ms'; UPDATE $table SET n = 7 WHERE id = 13;\n");
$node->wait_for(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'relation' AND query ~ 'n = 7'}, 1);
$writer->query_safe('COMMIT');
$hurried->query_safe('SELECT');
$_->quit for $writer, $hurried;
arrives('a commit waits for REINDEX of the log, whatever its lock_timeout');
like($node->messages("BEGIN; UPDATE $table SET n = 8; SELECT druid_wait('$table'); ROLLBACK"),
	qr/WARNING:  druid_wait does not cover the rows/, 'druid_wait says that it cannot cover its own transaction');

my $keyed = $druid->unique_name('keyed');
sql(<<~"SQL");
	CREATE TABLE parent (id int PRIMARY KEY);
	CREATE TABLE $keyed (at text, a int REFERENCES parent, b int REFERENCES parent, c int REFERENCES parent);
	SELECT druid_evolve(druid_pin('$keyed', time_column => 'at', time_format => 'auto'));
	SELECT druid_wait('$keyed');
	ALTER TABLE $keyed DISABLE TRIGGER ALL;
	INSERT INTO $keyed VALUES ('1700000000000', 1, 2, 3);
	ALTER TABLE $keyed ENABLE TRIGGER ALL;
	SELECT druid_wait('$keyed');
	SQL
same_rows($node, "SELECT a, b, c FROM $keyed", "SELECT a, b, c FROM $keyed", 'DISABLE TRIGGER ALL turns off foreign keys alone');
like($node->error("INSERT INTO $keyed (c) VALUES (4)"), qr/violates foreign key/, 'and ENABLE turns them on');
for my $type (qw(bigint numeric float8 text jsonb))
{
	is(sql("ALTER TABLE $keyed ALTER at TYPE $type USING at::text::$type; INSERT INTO $keyed VALUES ('1'); DELETE FROM $keyed WHERE a IS NULL RETURNING at"),
		1, "rows can be written once the time is a $type");
}
sql("SELECT druid_unpin('$keyed'); DROP TABLE $keyed");

sql('CREATE DATABASE upstream');
$node->sql("CREATE TABLE $table (at timestamptz, id int, n int); CREATE PUBLICATION out FOR TABLE $table;"
	  . " INSERT INTO $table VALUES ('2024-01-14 12:00', 400, 1); SELECT pg_create_logical_replication_slot('down', 'pgoutput')",
	'upstream');
sql(qq{CREATE SUBSCRIPTION down CONNECTION \$\$@{[ $node->connstr('upstream') ]}\$\$ PUBLICATION out WITH (create_slot = false)});
$node->wait_for(q{SELECT srsubstate FROM pg_subscription_rel}, 'r');
$node->sql("INSERT INTO $table VALUES ('2024-01-15 12:00', 401, 1)", 'upstream');
$node->wait_for("SELECT count(*) FROM $table WHERE id >= 400", 2);
arrives("a subscription's first copy and its changes are logged");
sql('DROP SUBSCRIPTION down');

sql('SELECT druid_wait(name), druid_pause(name) FROM druid.status');
my $script = PostgreSQL::Test::Utils::tempdir() . '/script';
append_to_file($script, "\\set id random(0, 29)\nUPDATE $table SET n = n + 1 WHERE id = :id;\n");
$node->command_ok([ qw(pgbench -n -c 4 -t 500 -f), $script, 'postgres' ], '2,000 transactions');
cmp_ok(sql($log_size), '<=', 4 * (30 + 5), 'log no bucket more than once for each session');
sql('SELECT druid_resume(name) FROM druid.status');
arrives('and arrive after the pause');

sql('SELECT druid_wait(name) FROM druid.status; ALTER SYSTEM SET pg_druid.worker = off; SELECT pg_reload_conf()');
$node->wait_for(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pg_druid worker'}, 0);
is(sql('SELECT druid_wait($$T$$)'), 'ready', 'with nothing written, druid_wait needs no worker');
sql('UPDATE T SET n = 0 WHERE id = 1');
like($node->error("SELECT druid_wait('$table')"), qr/no worker will run/, 'after a write it does');
sql('ALTER SYSTEM RESET pg_druid.worker; SELECT pg_reload_conf()');

my ($dump) = run_command([ 'pg_dump', '-t', "$table*", $node->connstr('postgres') ]);
$node->sql('CREATE DATABASE bare');
$node->sql($dump, 'bare');
is($node->sql("SELECT count(*) FROM $table", 'bare'), sql('SELECT count(*) FROM T'), 'a dump of the table restores without pg_druid');
like($node->error(q{SELECT druid.log_insert(0, '(0,1)'::tid)}), qr/does not exist/, 'SQL cannot write to the log');

sql('ALTER TABLE T DETACH PARTITION T_old; SELECT druid_wait(name) FROM druid.status');
$node->wait_for($triggers, 6);
pass('a detached partition loses its triggers');
sql("SELECT druid_unpin('$mirror'); UPDATE T SET n = 5 WHERE id = 2");
$node->wait_for('SELECT count(*) FROM druid.logged_table WHERE contract = 0', 0);
is(sql("BEGIN; $triggers; DROP SERVER druid CASCADE; DROP EXTENSION pg_druid; $triggers; ROLLBACK"), "6\n0",
	'they stay for the last contract, and go with the extension');
sql('SELECT druid_unpin($$T$$)');
$node->wait_for("$triggers; $log_size", "0\n0");
pass('or with that contract');

done_testing;
