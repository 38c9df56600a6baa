# Each kind of source loads exactly, and is followed when its rows change.
use strict;
use warnings;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create;
my $columns = 't timestamptz, id int, label text';
my $fill = 'INSERT INTO source SELECT * FROM given';
my $change = "UPDATE source SET label = 'changed' WHERE id % 7 = 0";

# How to make the source, and how to change its rows.
my %kinds = (
	partitioned => [
		"CREATE TABLE source ($columns) PARTITION BY RANGE (t);
		CREATE TABLE source_a PARTITION OF source FOR VALUES FROM (MINVALUE) TO ('2024-01-10 12:00Z')
			PARTITION BY HASH (id);
		CREATE TABLE source_a0 PARTITION OF source_a FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE source_a1 PARTITION OF source_a FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE TABLE source_b (gone int, label text, id int, t timestamptz);
		ALTER TABLE source_b DROP gone;
		ALTER TABLE source ATTACH PARTITION source_b DEFAULT; $fill",
		$change ],
	inherited => [
		"CREATE TABLE source ($columns); $fill;
		CREATE TABLE source_child (more text) INHERITS (source);
		INSERT INTO source_child SELECT t, -id, label, 'x' FROM given",
		$change ],
	view => [
		"CREATE TABLE source_base AS TABLE given;
		CREATE VIEW source AS
		SELECT t, id, upper(label) || parity AS label
		FROM source_base JOIN (VALUES (0, 'even'), (1, 'odd')) p (rest, parity) ON id % 2 = rest WHERE id > 9",
		$change =~ s/source/source_base/r ],
	materialized => [
		'CREATE TABLE source_base AS TABLE given; CREATE MATERIALIZED VIEW source AS TABLE source_base',
		($change =~ s/source/source_base/r) . '; REFRESH MATERIALIZED VIEW source' ],
	foreign => [
		"CREATE TABLE source_far ($columns);
		CREATE FOREIGN TABLE source ($columns) SERVER here OPTIONS (table_name 'source_far'); $fill",
		$change ]);

$node->sql(<<~"SQL");
	CREATE TABLE given AS
	SELECT timestamptz '2024-01-10Z' + id * interval '10 min' AS t, id, nullif('l' || id % 5, 'l0') AS label
	FROM generate_series(1, 200) id;
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '@{[ $node->host ]}', port '@{[ $node->port ]}');
	CREATE USER MAPPING FOR CURRENT_USER SERVER here;
	SQL

for my $turn (0, 1)
{
	for my $kind (sort keys %kinds)
	{
		my $source = $druid->unique_name($kind);
		my $start = $turn ? "druid_load('source')" : "druid_evolve(druid_pin('source'))";

		$node->sql("$kinds{$kind}[$turn]; SELECT $start" =~ s/\bsource/$source/gr);
	}
	for my $kind (sort keys %kinds)
	{
		my $source = $druid->unique_name($kind);

		$node->sql("SELECT druid_wait('$source')");
		same_rows(
			$node,
			"SELECT extract(epoch FROM t)::bigint * 1000, id, label FROM $source",
			"SELECT TIMESTAMP_TO_MILLIS(__time), id, label FROM $source",
			"$kind: " . ($turn ? 'changed rows' : 'the first load'));
	}
}

done_testing;
