# An adopted supervisor that does more than the table can: a filter and a transform.
use strict;
use warnings;
use JSON::PP;
use PgDruid::Stream;
use PgDruid::Test;
use Test::More;

my $druid = PgDruid::Druid->new;
my $node = PgDruid::Node->create;
my $s = PgDruid::Stream->new($node, $druid->unique_name('verbatim'));
my $name = $s->name;

sub add_rows
{
	my ($rows) = @_;
	return PgDruid::Kafka::produce($name, $s->sql("INSERT INTO THIS AS t VALUES $rows RETURNING to_jsonb(t)"));
}

sub is_exact
{
	my ($label) = @_;
	return $s->agrees($label, "SELECT upper(region), code FROM THIS WHERE region <> 'test'", 'SELECT loud, code FROM THIS');
}

$s->sql('CREATE TABLE THIS (at timestamptz, region text, code int)');
add_rows("('2024-01-10Z', 'eu', 1), ('2024-01-10Z', 'test', 2), ('2024-02-10Z', 'us', 3)");
$s->post_supervisor(
	{
		type => 'kafka',
		spec => {
			ioConfig => decode_json(PgDruid::Kafka::input($name, useEarliestOffset => \1, startDelay => 'PT0S', period => 'PT1S', inputFormat => { type => 'json' })),
			dataSchema => {
				dataSource => $name,
				timestampSpec => { column => 'at' },
				dimensionsSpec => { dimensions => [ 'loud', { type => 'long', name => 'code' } ] },
				granularitySpec => { rollup => \0 },
				transformSpec => {
					transforms => [ { type => 'expression', name => 'loud', expression => 'upper(region)' } ],
					filter => { type => 'not', field => { type => 'selector', dimension => 'region', value => 'test' } }
				}
			}
		}
	});
poll('the first rows', sub { eval { $druid->value("SELECT COUNT(*) FROM $name") == 2 } });
like($node->messages("SELECT druid_adopt('$name')"), qr/buckets are never repaired/, 'the DBA is told what is not done');

# Its first evolve is already a new version.
$s->sql("ALTER TABLE THIS ALTER code TYPE text; SELECT druid_evolve('THIS')");
$s->wait_for('SELECT stopped_at IS NOT NULL FROM druid.supervisor WHERE version = 1');
add_rows("('2024-01-10Z', 'jp', 'x'), ('2024-02-10Z', 'test', 'y')");
$s->ready;
is($s->status('datasource'), "${name}_v2", 'the next version takes over');
is_exact('with the old rows once, and those that waited');
ok(poll('the end of the old supervisor', sub { !eval { $s->supervisor('GET') } }), 'the adopted supervisor is retired');

$s->sql("SELECT druid_load('THIS', mirror => true)");
$s->ready;
is_exact('the table never replaces its rows');

done_testing;
