# ALTER EXTENSION UPDATE from release 0.1 gives what CREATE EXTENSION does, in each
# database by itself, and reaches a standby.
use strict;
use warnings;
use PgDruid::Test;
use Test::More;

# One line for each fact about the extension and all that depends on it. OIDs
# differ between databases, so they are spelled as names or left out, as is
# pg_attver, PostgreSQL's own stamp on a column. A kind of object that is not
# listed shows its whole row of the catalog.
my $facts = <<~'SQL';
	WITH RECURSIVE object (class, id) AS (
		SELECT tableoid, oid FROM pg_extension WHERE extname = 'pg_druid'
		UNION
		SELECT classid, objid FROM pg_depend JOIN object ON (refclassid, refobjid) = (class, id)
		WHERE (pg_identify_object(classid, objid, 0)).schema IS DISTINCT FROM 'pg_toast'),
	own (class, id, fact) AS (
		SELECT tableoid, oid, jsonb_build_array(extversion, extnamespace::regnamespace, extrelocatable,
			ARRAY(SELECT (t::regclass, c)::text FROM unnest(extconfig, extcondition) u (t, c) ORDER BY 1))
		FROM pg_extension
		UNION ALL
		SELECT c.tableoid, c.oid, jsonb_build_array(c.relkind, c.relowner::regrole, c.relpersistence,
			c.relreplident, c.relrowsecurity, c.relforcerowsecurity,
			ARRAY(SELECT unnest(c.reloptions) ORDER BY 1), (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid),
			ARRAY(SELECT unnest(coalesce(c.relacl, acldefault(CASE c.relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", c.relowner)))::text ORDER BY 1),
			pg_get_indexdef(c.oid), (SELECT to_jsonb(s) - 'seqrelid' FROM pg_sequence s WHERE seqrelid = c.oid))
		FROM pg_class c
		UNION ALL
		SELECT 'pg_class'::regclass, attrelid, jsonb_build_array(
			row_number() OVER (PARTITION BY attrelid ORDER BY attnum), attname, format_type(atttypid, atttypmod),
			attcollation::regcollation, attnotnull, attgenerated, attidentity, attstorage, attcompression,
			attstattarget, ARRAY(SELECT o FROM unnest(attoptions) o WHERE o !~ '^pg_attver='),
			attacl, col_description(attrelid, attnum))
		FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped
		UNION ALL
		SELECT tableoid, oid, to_jsonb(pg_get_expr(adbin, adrelid)) FROM pg_attrdef
		UNION ALL
		SELECT tableoid, oid, to_jsonb(pg_get_constraintdef(oid)) FROM pg_constraint
		UNION ALL
		SELECT tableoid, oid, to_jsonb(pg_get_ruledef(oid)) FROM pg_rewrite WHERE oid IN (SELECT id FROM object)
		UNION ALL
		SELECT tableoid, oid, jsonb_build_array(pg_get_triggerdef(oid), tgenabled) FROM pg_trigger
		UNION ALL
		SELECT tableoid, oid, jsonb_build_array(pg_get_functiondef(oid), proowner::regrole,
			ARRAY(SELECT unnest(coalesce(proacl, acldefault('f', proowner)))::text ORDER BY 1))
		FROM pg_proc WHERE oid IN (SELECT id FROM object)
		UNION ALL
		SELECT tableoid, oid, jsonb_build_array(typtype, typowner::regrole, typacl, format_type(typbasetype, typtypmod),
			typnotnull, typdefault, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder))
		FROM pg_type t
		UNION ALL
		SELECT tableoid, oid, to_jsonb(n) - 'oid' FROM pg_namespace n
		UNION ALL
		SELECT tableoid, oid, to_jsonb(e) - '{oid,evtfoid}'::text[] FROM pg_event_trigger e
		UNION ALL
		SELECT tableoid, oid, to_jsonb(w) - '{oid,fdwhandler,fdwvalidator}'::text[] FROM pg_foreign_data_wrapper w),
	fact (class, id, fact) AS (
		SELECT class, id, coalesce(fact::text,
			query_to_xml(format('SELECT * FROM %s WHERE oid = %s', class::regclass, id), true, true, '')::text)
		FROM object LEFT JOIN own USING (class, id)
		UNION ALL
		SELECT classoid, objoid, 'comment ' || description FROM pg_description
		UNION ALL
		SELECT classid, objid, format('depends (%s) on %s', deptype, pg_describe_object(refclassid, refobjid, refobjsubid))
		FROM pg_depend JOIN object ON (classid, objid) = (class, id)
		UNION ALL
		SELECT classoid, objoid, 'initial privileges ' || ARRAY(SELECT unnest(initprivs)::text ORDER BY 1)::text
		FROM pg_init_privs)
	SELECT DISTINCT pg_describe_object(class, id, 0) || ': ' || replace(fact, E'\n', ' ')
	FROM object JOIN fact USING (class, id);
	SQL

my $node = PgDruid::Node->create(release => $ENV{PGD_RELEASE_0_1}, init => { allows_streaming => 1 });

my %facts_of;

# The facts that only one of two databases has, the second after some DDL.
sub difference
{
	my ($fresh, $updated, $ddl) = @_;
	my %side;
	$side{$_} .= '-' for split /\n/, $facts_of{$fresh} //= $node->sql($facts, $fresh);
	$side{$_} .= '+' for split /\n/, $node->sql('BEGIN; ' . ($ddl // '') . "; $facts ROLLBACK", $updated);
	return join "\n", map { "$side{$_} $_" } grep { $side{$_} ne '-+' } sort keys %side;
}

my %installs = (
	plain => 'CREATE EXTENSION pg_druid',
	elsewhere => 'CREATE SCHEMA "Else where"; CREATE EXTENSION pg_druid SCHEMA "Else where"',
	hardened => <<~'SQL');
	ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app;
	ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app;
	ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
	CREATE EXTENSION pg_druid
	SQL

$node->sql('CREATE ROLE app');
for my $kind (keys %installs)
{
	$node->sql("CREATE DATABASE ${kind}_fresh; CREATE DATABASE ${kind}_updated");
	$node->sql($installs{$kind}, "${kind}_updated");
}
$node->sql('REVOKE ALL ON FUNCTION druid_pin FROM PUBLIC; GRANT EXECUTE ON FUNCTION druid_pin TO app');
$node->upgrade;
$node->backup('base');
my $standby = PgDruid::Node->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;

my $version = q{SELECT extversion FROM pg_extension WHERE extname = 'pg_druid'};
my $call = 'SELECT count(*) FROM druid_drift()';
like($node->error(q{CREATE EXTENSION pg_druid VERSION '0.1'}, 'plain_fresh'),
	qr/no installation script/, '0.1 can no longer be installed');
like($standby->error($call, 'plain_updated'), qr/ALTER EXTENSION pg_druid UPDATE/, 'a standby asks for the update');

# A better match than PostgreSQL's own function, which neither script may call.
my $overload = <<~'SQL';
	CREATE FUNCTION public.format(text, regprocedure) RETURNS text
		LANGUAGE plpgsql AS $$ BEGIN RAISE 'public.format was called'; END $$
	SQL

for my $kind (sort keys %installs)
{
	is($node->sql($version, "${kind}_updated"), '0.1', "$kind: it was 0.1");
	$node->sql("$overload; ALTER EXTENSION pg_druid UPDATE", "${kind}_updated");
	$node->sql("$overload; $installs{$kind}", "${kind}_fresh");
	isnt($node->sql($version, "${kind}_fresh"), '0.1', "$kind: a fresh install is not");
	is(difference("${kind}_fresh", "${kind}_updated"), '', "$kind: updated, it is the same as a fresh one");
}
is($node->sql($call, 'plain_updated'), 0, 'the functions work');
like($node->error($call), qr/ALTER EXTENSION pg_druid UPDATE/, 'but not in a database that was left out');
$node->wait_for_catchup($standby);
is($standby->sql($call, 'plain_updated'), 0, 'the update reaches the standby');

$node->sql('ALTER EXTENSION pg_druid UPDATE');
$node->command_like([qw(pg_dump --schema-only postgres)],
	qr/^REVOKE ALL ON FUNCTION public.druid_pin.* FROM PUBLIC;\nGRANT ALL ON FUNCTION public.druid_pin.* TO app;/m,
	"a function that gains arguments keeps a DBA's grants, in a dump too");

isnt(difference('plain_fresh', 'plain_updated', $_), '', "the comparison would see $_")
  for 'ALTER TABLE druid.progress ALTER sent SET DEFAULT 1',
  'ALTER TABLE druid.progress ALTER sent DROP NOT NULL',
  'ALTER TABLE druid.progress DROP surveyed, ADD surveyed boolean NOT NULL DEFAULT false',
  'ALTER TABLE druid.progress ADD CHECK (sent >= 0)',
  'ALTER TABLE druid.job ALTER open DROP EXPRESSION',
  'ALTER TABLE druid.revision RESET (toast_tuple_target)',
  'CREATE INDEX ON druid.job (kind)',
  'CREATE STATISTICS druid.more ON kind, state FROM druid.job',
  'ALTER SEQUENCE druid.job_id_seq CACHE 2',
  'ALTER VIEW druid.status RESET (security_barrier)',
  'CREATE OR REPLACE VIEW druid.visible AS TABLE druid.standing',
  'ALTER FUNCTION druid_pause SET work_mem = 100',
  'GRANT SELECT ON druid.job TO app',
  'GRANT EXECUTE ON FUNCTION druid_pause TO app',
  'COMMENT ON VIEW druid.jobs IS NULL',
  'ALTER EVENT TRIGGER pg_druid ENABLE',
  'ALTER FOREIGN DATA WRAPPER pg_druid NO VALIDATOR',
  'ALTER EXTENSION pg_druid DROP VIEW druid.jobs',
  'ALTER EXTENSION pg_druid DROP TABLE druid.alert',
  q{UPDATE pg_extension SET extcondition[1] = 'WHERE false' WHERE extname = 'pg_druid'};

done_testing;
