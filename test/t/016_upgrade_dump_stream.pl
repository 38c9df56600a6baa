# From release 0.1 by pg_dump, into a new server, as docs/upgrading.md says.
use strict;
use warnings;
use PgDruid::Test;
use PgDruid::Upgrade;
use PostgreSQL::Test::Utils;
use Test::More;

my $druid = PgDruid::Druid->new;
my $db = PgDruid::Upgrade->create;
my $old = $db->node;
my $directory = PostgreSQL::Test::Utils::tempdir;

$db->build;
$old->command_ok([ 'pg_dump', "--format=$_", "--file=$directory/$_", 'postgres' ], "pg_dump --format=$_")
  for qw(plain custom);

# The task that 0.1 sent ends unseen.
$db->release_read;
poll('the task', sub { !grep { $_->{statusCode} eq 'RUNNING' } $druid->tasks($db->expand('{sent}')) });
$old->stop;

my $requests = $db->requests;
my $new = PgDruid::Node->create(name => 'new', conf => "pg_druid.max_tasks = 8\n");
my %restore = (
	plain => [ qw(psql -X -q -v ON_ERROR_STOP=1 -o /dev/null -f), "$directory/plain" ],
	custom => [ qw(pg_restore --exit-on-error --jobs 4), "$directory/custom" ]);

for my $format (qw(plain custom))
{
	$new->sql("CREATE DATABASE $format");
	$new->command_checks_all([ @{ $restore{$format} }, '-d', $format ], 0, [qr/^$/], [qr/^$/], "$format: restored in silence");
	$db->move_to($new, $format);
	is($db->sql(q{SELECT installed_version = default_version AND default_version <> '0.1'
		FROM pg_available_extensions WHERE name = 'pg_druid'}), 't', "$format: it needs no update");
	is($db->sql('SELECT DISTINCT state FROM druid.status'), 'paused', "$format: every contract is paused");
	$db->has_same_views($format, status => [qw(state error hint)], jobs => ['tasks']);
	$db->has_same_drift($format);
}
is($db->requests, $requests, 'a restored copy sends nothing');

$db->release_read;
$db->sql("ALTER SERVER $_ OPTIONS (SET jdbc_url '@{[ $new->jdbc_url('custom') ]}')") for qw(druid other);
$db->sql(q{SELECT druid_resume(name) FROM druid.status WHERE name <> '{paused}'});
$db->finishes_and_reloads_nothing;
$db->carries_on;

done_testing;
