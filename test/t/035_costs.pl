# What work may cost Druid and PostgreSQL, counted in tasks, rows and bytes.
use strict;
use warnings;
use PgDruid::Source;
use PgDruid::Test;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

# What ASan holds back after a free would count as the worker's growth.
local $ENV{ASAN_OPTIONS} = ($ENV{ASAN_OPTIONS} // '') . ':quarantine_size_mb=0';

my $druid = PgDruid::Druid->new;
my $proxy = PgDruid::Proxy->new($druid->overlord);
my $node = PgDruid::Node->create(
	server => { overlord => $proxy->url },
	conf => "pg_druid.max_tasks = 2\nautovacuum = off\n");
my $worker = "FROM pg_stat_activity WHERE backend_type = 'pg_druid worker'";

$node->sql(<<~'SQL');
	CREATE VIEW many AS SELECT timestamptz '2024-01-10Z' + n / 100000 * interval '1 day' AS at
	FROM generate_series(0, 599999) n;
	SELECT druid_pin('many');
	SQL
is($node->sql("SELECT rows FROM druid_plan('many')"),
	"300000\n300000", 'a large load is shared among the tasks that may run at once');

# An Overlord that takes tasks, but is too busy to say how they are doing.
my $busy = $proxy->on(GET => qr{/status$}, status => 503, body => '{}');
my @sources = map { PgDruid::Source->new($node, "capped_$_") } 1 .. 3;
$node->sql("SELECT druid_evolve(name) FROM druid.contracts WHERE name <> 'many'");
$node->wait_for('SELECT count(*) >= 2 FROM druid.jobs WHERE attempts >= 2');
is(scalar $proxy->requests(POST => qr{/task$}), 2, 'tasks that cannot be followed keep their places');
$proxy->release($busy);
$_->arrives('and the rest follow') for @sources;

# The worker stays for as long as it waits for this answer.
my $held = $proxy->on(POST => qr{/task$}, hold => 'request');
$sources[0]->add_row(31)->call('load');
$proxy->wait_for($held);
my $pid = $node->sql("SELECT pid $worker");

sub kilobytes_after_jobs
{
	my ($batches) = @_;
	my $name = $sources[1]->name;

	$node->sql("SELECT druid_load('$name') FROM generate_series(1, 100);\nSELECT druid_wait('$name');\n" x $batches);
	return (slurp_file("/proc/$pid/status") =~ /^RssAnon:\s*(\d+)/m)[0];
}
my $warm = kilobytes_after_jobs(1);
cmp_ok(kilobytes_after_jobs(4) - $warm, '<', 400, 'the worker keeps less than 1 kB of a job');
$proxy->release($held);
$sources[0]->arrives('the task that was held ends');

my $table = $druid->unique_name('indexed');
my $rows_read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = '$table'";
$node->sql(<<~"SQL");
	CREATE TABLE $table AS
	SELECT timestamptz '2024-01-10Z' + n / 20000 * interval '9 days' AS at, n FROM generate_series(0, 20099) n;
	CREATE INDEX ON $table (at);
	ANALYZE $table;
	SELECT druid_pin('$table');
	SELECT druid_evolve('$table');
	SELECT druid_wait('$table');
	SQL

# A restart makes every process report what it has read.
$node->restart;
my $before = $node->sql($rows_read);
$node->sql("ALTER TABLE $table ADD more int; SELECT druid_wait('$table');");
$node->restart;
is($node->sql($rows_read), $before, 'an empty column is followed without reading a row');
$node->sql("INSERT INTO $table VALUES ('2024-01-19Z', 0); SELECT druid_wait('$table');");
$node->wait_for("SELECT ($rows_read) > $before");
$node->restart;
cmp_ok($node->sql($rows_read) - $before, '<', 300, 'with an index, a new row costs two reads of its bucket');

done_testing;
