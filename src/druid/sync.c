/*
 * sync.c
 *		Blocking requests to Druid from a user's session.
 *
 * They change nothing, and a cancel or a statement_timeout ends them at once.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "druid/broker.h"
#include "druid/sync.h"
#include "druid/totals.h"
#include "model/task_plan.h"
#include "util/compat.h"

/* Druid describes a column in about 250 bytes, so a page has some 3 MB. */
#define COLUMNS_IN_PAGE 12000

/* Sends a request, and returns once it is answered or has failed. */
PgdCall *
pgd_sync_call(PgdSyncClient client, PgdDruidRequest request)
{
	PgdCall *call = pgd_client_call(client.cluster, request, client.timeout_ms);

	while (!pgd_client_advance(call))
	{
		pgd_http_wait(-1);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return call;
}

static Jsonb *
query(PgdSyncClient client, const Jsonb *body)
{
	return pgd_broker_rows(pgd_sync_call(client, pgd_broker_request(body)));
}

static List *
pages_of(PgdSyncClient client, const char *datasource, PgdRange range, int most,
		 PgdSegments *counts)
{
	return pgd_segments_pages(
		counts, query(client, pgd_segments_starts_query(datasource)), range,
		most);
}

/*
 * Splits a bucket-aligned range into a List of PgdRange to ask for totals by,
 * as the Broker reads every segment of a query's range whatever its limit. Each
 * is half a window, because the caller holds both sides' totals.
 */
List *
pgd_sync_ranges(PgdSyncClient client, const PgdDefinition *definition,
				PgdRange range)
{
	const PgdGranularity *unit = definition->settings->bucket;
	List *ranges = NIL;

	foreach_ptr(PgdRange, page,
				pages_of(client, definition->datasource, range,
						 pgd_task_plan_window(definition) / 2,
						 &(PgdSegments){0}))
	{
		page->since = range.since;
		if (page->until < range.until)
			page->until = pgd_calendar_floor(unit, page->until);
		if (page->since >= page->until)
			continue;
		ranges = lappend(ranges, page);
		range.since = page->until;
	}
	return ranges;
}

/* Returns one window of Druid's totals, and lowers range->until to its end. */
List *
pgd_sync_totals(PgdSyncClient client, const PgdDefinition *definition,
				PgdRange *range)
{
	int window = pgd_task_plan_window(definition);
	Jsonb *answer = query(
		client,
		pgd_json_set(pgd_totals_query(
						 definition, list_make1(pgd_calendar_interval(*range))),
					 "limit", pgd_json("%d", window)));

	if ((int) JB_ROOT_COUNT(answer) == window)
		range->until = pgd_calendar_next(
			definition->settings->bucket,
			pgd_json_int(llast(pgd_json_items(answer, "")), "timestamp"));
	return pgd_totals_read(definition, answer);
}

/* Summarizes a range's segments.  columns, an estimate, sizes the pages. */
PgdSegments *
pgd_sync_segments(PgdSyncClient client, const char *datasource, PgdRange range,
				  int columns)
{
	PgdSegments *segments = palloc0(sizeof(PgdSegments));
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "pg_druid segments",
												  ALLOCSET_DEFAULT_SIZES);

	foreach_ptr(PgdRange, page,
				pages_of(client, datasource, range,
						 COLUMNS_IN_PAGE / (columns + 2), segments))
	{
		MemoryContextSwitchTo(scratch);
		pgd_segments_add(segments,
						 query(client, pgd_segments_query(datasource, *page)),
						 caller);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return segments;
}
