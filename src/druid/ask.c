/*
 * ask.c
 *		Questions to Druid from a user's own session, which waits for them.
 *
 * They change nothing, and a cancel or a statement_timeout ends them at once.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/compat.h"
#include "base/text.h"
#include "druid/ask.h"
#include "druid/client.h"
#include "model/load.h"
#include "model/proof.h"
#include "model/settings.h"

/* Druid describes a column in about 250 bytes, so a page has some 3 MB. */
#define COLUMNS_IN_PAGE 12000

static PgdCall *
call(PgdPeer peer, PgdService service, const char *path, const Jsonb *body)
{
	PgdCall *made =
		pgd_client_call(peer.cluster, service, path, body, peer.timeout_ms);

	while (!pgd_client_advance(made))
	{
		pgd_http_wait(-1);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return made;
}

/*
 * GETs /druid/indexer/v1/PATH NAME REST.  NULL if the Overlord has no such
 * thing.
 */
Jsonb *
pgd_ask_overlord(PgdPeer peer, const char *path, const char *name,
				 const char *rest, const char *type)
{
	PgdCall *made = call(peer, PGD_OVERLORD,
						 psprintf("/druid/indexer/v1/%s%s%s", path,
								  pgd_client_escape(name), rest),
						 NULL);

	if (pgd_client_status(made) == 404 && strchr(path, '?') == NULL)
		return NULL;
	return pgd_client_answer(made, type);
}

static Jsonb *
query(PgdPeer peer, const Jsonb *body)
{
	return pgd_client_answer(
		call(peer, PGD_BROKER,
			 pgd_json_get(body, "queryType") ? "/druid/v2" : "/druid/v2/sql",
			 body),
		"array");
}

static List *
pages_of(PgdPeer peer, const char *datasource, PgdRange range, int most,
		 PgdSegments *counts)
{
	return pgd_segments_pages(
		counts, query(peer, pgd_segments_starts_query(datasource)), range,
		most);
}

/*
 * Cuts a range of whole buckets into a List of PgdRange to ask for totals by.
 * The Broker reads every segment of a query's range, whatever its limit.  Each
 * is half a window, as the caller holds both sides' totals.
 */
List *
pgd_ask_stretches(PgdPeer peer, const PgdDefinition *definition, PgdRange range)
{
	const PgdGranularity *unit = pgd_settings_bucket(definition->settings);
	List *stretches = NIL;

	each (PgdRange, page,
		  pages_of(peer, definition->datasource, range,
				   pgd_load_window(definition) / 2, &(PgdSegments){0}))
	{
		page->since = range.since;
		if (page->until < range.until)
			page->until = pgd_calendar_floor(unit, page->until);
		if (page->since >= page->until)
			continue;
		stretches = lappend(stretches, page);
		range.since = page->until;
	}
	return stretches;
}

/*
 * The Broker's totals for one window of a range, whose end is lowered to the
 * window's.
 */
List *
pgd_ask_totals(PgdPeer peer, const PgdDefinition *definition, PgdRange *range)
{
	int window = pgd_load_window(definition);
	Jsonb *answer = query(
		peer,
		pgd_json_set(pgd_proof_totals_query(
						 definition, list_make1(pgd_calendar_interval(*range))),
					 "limit", pgd_json("%d", window)));

	if ((int) JB_ROOT_COUNT(answer) == window)
		range->until = pgd_calendar_next(
			pgd_settings_bucket(definition->settings),
			pgd_json_int(llast(pgd_json_items(answer, "")), "timestamp"));
	return pgd_proof_totals(definition, answer);
}

/* columns is about how many the datasource has. */
PgdSegments *
pgd_ask_segments(PgdPeer peer, const char *datasource, PgdRange range,
				 int columns)
{
	PgdSegments *segments = palloc0(sizeof(PgdSegments));
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "pg_druid segments",
												  ALLOCSET_DEFAULT_SIZES);

	each (PgdRange, page,
		  pages_of(peer, datasource, range, COLUMNS_IN_PAGE / (columns + 2),
				   segments))
	{
		MemoryContextSwitchTo(scratch);
		pgd_segments_add(segments,
						 query(peer, pgd_segments_query(datasource, *page)),
						 caller);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return segments;
}
