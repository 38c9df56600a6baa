# Runs the tables in test/unit/, with one assertion for each row. It needs no
# Druid, and its server does not load the extension.
use strict;
use warnings;
use PgDruid::Library qw(build_library);
use PgDruid::Node;
use Test::More;

my @files = glob 'test/unit/*.c';
my $node = PgDruid::Node->new('unit');
my $library = $node->basedir . '/unit.so';

build_library($library, qw(-O1 -fwrapv -fno-strict-aliasing), @files);
$node->init(extra => [qw(--username=postgres --encoding=UTF8 --no-locale)]);
$node->start;

for my $name (grep { $_ ne 'unit' } map { m{(\w+)\.c$} } @files)
{
	my ($status, undef, $messages) = $node->psql('postgres', <<~"SQL");
		CREATE FUNCTION test_$name() RETURNS void AS '$library' LANGUAGE C;
		SELECT test_$name();
		SQL
	my $rows = 0;

	while ($messages =~ s/^.*INFO:  unit\t(.*)\t(.*)\t(.*)\n?//m)
	{
		my ($row, $got, $wanted) = ($1, $2, $3);
		is($got, $wanted, "$name: $row");
		$rows++;
	}
	ok($status == 0 && $rows > 0, "$name: runs to its end") or diag($messages);
}
done_testing;
