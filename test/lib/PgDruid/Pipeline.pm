# Someone else's pipeline: plain specs that load a table into Druid without
# pg_druid, faults and all.
package PgDruid::Pipeline;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use JSON::PP;
use PgDruid::Druid;

our @EXPORT_OK = qw(literal batch_spec inline_input sql_input run_all);

my $json = JSON::PP->new->canonical;

# A spec as a SQL literal.
sub literal
{
	my ($spec) = @_;
	return "'" . ($json->encode($spec) =~ s/'/''/gr) . "'";
}

# An ioConfig with a query's rows as inline JSON.
sub inline_input
{
	my ($node, $query) = @_;
	return {
		inputSource => { type => 'inline', data => $node->sql("SELECT to_json(r) FROM ($query) r") },
		inputFormat => { type => 'json' }
	};
}

# An ioConfig that runs a query as the reader, who needs a grant for it.
sub sql_input
{
	my ($node, $query) = @_;
	my $login = { connectURI => $node->jdbc_url, user => 'druid_reader', password => $node->reader_password };
	return {
		inputSource => {
			type => 'sql',
			sqls => [$query],
			database => { type => 'postgresql', connectorConfig => $login }
		}
	};
}

# batch_spec($datasource, $io, %parts) is an index_parallel task with daily
# segments, rolled up by the hour if it has metrics. The parts are time,
# dimensions, metrics, transforms, filter, granularity and tuning.
sub batch_spec
{
	my ($datasource, $io, %parts) = @_;
	return {
		type => 'index_parallel',
		spec => {
			dataSchema => {
				dataSource => $datasource,
				timestampSpec => $parts{time} // { column => 'ts', format => 'auto' },
				dimensionsSpec => { dimensions => $parts{dimensions} // [] },
				metricsSpec => $parts{metrics} // [],
				transformSpec => { transforms => $parts{transforms} // [], filter => $parts{filter} },
				granularitySpec => {
					segmentGranularity => 'DAY',
					queryGranularity => $parts{metrics} ? 'HOUR' : 'NONE',
					rollup => $parts{metrics} ? JSON::PP::true : JSON::PP::false,
					%{ $parts{granularity} // {} }
				}
			},
			ioConfig => { type => 'index_parallel', %$io },
			tuningConfig => {
				type => 'index_parallel',
				awaitSegmentAvailabilityTimeoutMillis => 120_000,
				%{ $parts{tuning} // {} }
			}
		}
	};
}

# Runs tasks side by side, and dies unless all succeed.
sub run_all
{
	my (@specs) = @_;
	my $druid = PgDruid::Druid->new;
	my @ids = map { $druid->call(POST => $druid->overlord . '/druid/indexer/v1/task', $_)->{task} } @specs;
	for my $id (@ids)
	{
		my $status = PgDruid::Poll::poll(
			"task $id",
			sub {
				my $now = $druid->task($id, 'status')->{status};
				return $now->{statusCode} ne 'RUNNING' && $now;
			});
		croak "task $id failed: $status->{errorMsg}" if $status->{statusCode} ne 'SUCCESS';
	}
	return @ids;
}

1;
