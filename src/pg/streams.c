/*
 * streams.c
 *		The rows of druid.stream: one for each version that has a supervisor.
 *
 * Jobs say there what they need of it (run/handover.c), and its steward says
 * what it has found (run/steward.c).  Users' transactions write none of it.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "base/text.h"
#include "model/carry.h"
#include "model/stream.h"
#include "pg/sql.h"
#include "pg/streams.h"

/* After a restore, the log starts again, and an old snapshot means nothing. */
static List *
valid_cuts(const Jsonb *json)
{
	List *cuts = NIL;

	each (PgdCut, cut, pgd_cut_read(json))
		if (RecoveryInProgress() || cut->lsn <= (int64) GetXLogInsertRecPtr())
			cuts = lappend(cuts, cut);
	return cuts;
}

/* NULL if it is gone. */
PgdStream *
pgd_streams_get(int64 id)
{
	PgdRow *row = pgd_sql_first(pgd_sql(
		"SELECT *, (SELECT j.id FROM druid.job j WHERE j.id = holder AND open) AS holding FROM druid.stream WHERE id = $1",
		"l", id));
	PgdStream *stream = palloc(sizeof(PgdStream));

	if (row == NULL)
		return NULL;
	*stream =
		(PgdStream){.id = id,
					.contract = (int) pgd_row_int(row, "contract"),
					.version = (int) pgd_row_int(row, "version"),
					.cuts = valid_cuts(pgd_row_json(row, "cuts")),
					.cut_revision = (int) pgd_row_int(row, "cut_revision"),
					.holder = pgd_row_int(row, "holding"),
					.begun = pgd_row_bool(row, "begun"),
					.whole = pgd_row_bool(row, "whole"),
					.dirty = pgd_row_bool(row, "dirty"),
					.barred = pgd_row_bool(row, "barred"),
					.offsets = pgd_row_json(row, "offsets"),
					.sending = pgd_row_json(row, "sending"),
					.posted = pgd_row_json(row, "posted"),
					.owned = pgd_row_json(row, "owned"),
					.posted_after = pgd_row_text(row, "posted_after"),
					.read_until = pgd_row_text(row, "read_until"),
					.suspended = pgd_row_bool(row, "suspended"),
					.resting = pgd_row_bool(row, "resting"),
					.settled = pgd_row_bool(row, "settled"),
					.failed = pgd_row_bool(row, "failed"),
					.seeding = pgd_row_bool(row, "seeding"),
					.attempts = (int) pgd_row_int(row, "attempts"),
					.acted_at = pgd_row_int(row, "acted_at"),
					.stopped_at = pgd_row_int(row, "stopped_at"),
					.edited_at = pgd_row_int(row, "edited_at"),
					.discovered = pgd_row_json(row, "discovered")};
	return stream;
}

/* NULL if that version has none. */
PgdStream *
pgd_streams_find(const PgdContract *contract, int version)
{
	PgdRow *row = pgd_sql_first(pgd_sql(
		"SELECT id FROM druid.stream WHERE contract = $1 AND version = $2",
		"ii", contract->id, version));

	return row ? pgd_streams_get(pgd_row_int(row, "id")) : NULL;
}

/* Has the stewards of a contract look again, at once. */
void
pgd_streams_wake(int contract)
{
	pgd_sql(
		"UPDATE druid.stream SET woken = true, settled = false, failed = false, error = NULL, hint = NULL "
		"WHERE contract = $1 AND (NOT woken OR failed)",
		"i", contract);
}

/* Keeps a version's supervisor stopped for a job; with a job of 0, no longer. */
void
pgd_streams_hold(int contract, int version, int64 job)
{
	pgd_sql(
		"UPDATE druid.stream SET holder = $3, woken = true, settled = false WHERE contract = $1 AND version = $2 AND holder <> $3",
		"iil", contract, version, job);
}

/* What offsets belong to. */
static Jsonb *
address_of(const PgdDefinition *definition)
{
	Jsonb *properties =
		pgd_json_get(definition->settings, "input.consumerProperties");

	return pgd_json("[%j,%j]",
					pgd_json_get(definition->settings, "input.topic"),
					pgd_json_field(properties, "bootstrap.servers"));
}

/*
 * The id of the stream from whose offsets the version that is being built can go
 * on, or 0.  It must then get all that came before from a batch.
 */
int64
pgd_streams_predecessor(const PgdContract *contract)
{
	const PgdDefinition *next = contract->accepted;
	PgdStream *old = contract->serving != next->version
						 ? pgd_streams_find(contract, contract->serving)
						 : NULL;
	const PgdDefinition *last =
		old ? pgd_store_version(contract, old->version) : NULL;

	if (last == NULL || !pgd_json_get(next->settings, "input.topic") ||
		!pgd_json_equal(address_of(last), address_of(next)))
		return 0;
	if (pgd_stream_debezium(next->settings) ||
		(pgd_carry_possible(last, next) &&
		 !pgd_json_is(next->settings, "on_delete", "mirror")))
		return old->id;
	return 0;
}
