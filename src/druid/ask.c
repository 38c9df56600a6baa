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
		  pgd_segments_pages(segments,
							 query(peer, pgd_segments_starts_query(datasource)),
							 range, columns))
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
