/*
 * merged.c
 *		The segments in which Druid has rolled buckets together.
 *
 * Their rows have moved to earlier buckets, so to load a part of one would count
 * some rows twice, or lose them.  They are remembered because a copy has the
 * same rows and no longer shows it.  "seen" is from pgd_segments_merged().
 */
#include "postgres.h"

#include "base/text.h"
#include "model/carry.h"
#include "model/input.h"
#include "pg/merged.h"

#define SEEN                                                                   \
	"jsonb_to_recordset($2) s (segment text, since timestamptz, until timestamptz)"

/* True if they are the contract's first. */
bool
pgd_merged_learn(int contract, const Jsonb *seen)
{
	return JB_ROOT_COUNT(seen) > 0 &&
		   pgd_sql(
			   "WITH new AS (INSERT INTO druid.merged (contract, segment, since, until) "
			   "SELECT $1, * FROM " SEEN
			   " ON CONFLICT DO NOTHING RETURNING 1) SELECT FROM new WHERE NOT "
			   "EXISTS (SELECT FROM druid.merged WHERE contract = $1 AND NOT "
			   "replaced) LIMIT 1",
			   "ij", contract, seen) != NIL;
}

/* A List of PgdRange: those known or seen that overlap a range, in order. */
List *
pgd_merged_read(int contract, PgdRange range, const Jsonb *seen)
{
	List *merged = NIL;

	each (PgdRow, row,
		  pgd_sql(
			  "SELECT DISTINCT since, until FROM (SELECT since, until FROM "
			  "druid.merged WHERE contract = $1 AND NOT replaced UNION ALL "
			  "SELECT since, until FROM " SEEN " WHERE NOT EXISTS (SELECT FROM "
			  "druid.merged WHERE contract = $1 AND segment = s.segment)) m "
			  "WHERE until > $3 AND since < $4 ORDER BY 1, 2 DESC",
			  "ijmm", contract, seen, range.since, range.until))
	{
		PgdRange *one = palloc(sizeof(PgdRange));

		*one = (PgdRange){pgd_row_instant(row, "since"),
						  pgd_row_instant(row, "until")};
		merged = lappend(merged, one);
	}
	return merged;
}

/* A load of files drops nothing, so the rolled rows might stay beside it. */
bool
pgd_merged_replaceable(const PgdDefinition *definition)
{
	return pgd_input_kind(definition->settings) != PGD_INPUT_FILES;
}

/* Those that an order must leave as they are, or copy. */
List *
pgd_merged_frozen(const PgdOrder *order, PgdRange range)
{
	const PgdContract *contract = order->contract;
	bool building = contract->serving != order->definition->version;

	if (contract->serving == 0 ||
		((building ? order->mirror : order->revive) &&
		 pgd_merged_replaceable(order->definition)) ||
		(building &&
		 !pgd_carry_possible(pgd_store_serving(contract), order->definition)))
		return NIL;
	return pgd_merged_read(contract->id, range, NULL);
}

/* Enters the buckets that rows have moved to, which may have had none. */
void
pgd_merged_enter(PgdLedger ledger, const List *found)
{
	each (PgdTally, tally, found)
	{
		PgdEntry *entry = pgd_ledger_entry(ledger, tally->start);

		if (entry->druid_rows > 0)
			continue;
		if (entry->state != PGD_BUCKET_KEPT)
			entry->source_rows = 0;
		entry->state = PGD_BUCKET_KEPT;
		entry->druid_rows = tally->rows;
		entry->exact = false;
		entry->tally = NULL;
		pgd_ledger_write(ledger, entry, NULL);
	}
}

/* The first of which a range has a part but not all, or NULL. */
const PgdRange *
pgd_merged_cut(const List *merged, PgdRange range)
{
	each (PgdRange, one, merged)
		if (one->since >= range.until)
			break;
		else if (one->until > range.since &&
				 (one->since < range.since || one->until > range.until))
			return one;
	return NULL;
}

/* Is a bucket only a part of one?  To load it would count its rows twice. */
bool
pgd_merged_has(const List *merged, const PgdGranularity *unit, int64 start)
{
	return pgd_merged_cut(merged,
						  (PgdRange){start, pgd_calendar_next(unit, start)}) !=
		   NULL;
}

/* Their rows are gone, though Druid lists them while any part is not covered. */
void
pgd_merged_replaced(int contract, PgdRange range)
{
	pgd_sql("UPDATE druid.merged SET replaced = true WHERE contract = $1 AND "
			"since >= $2 AND until <= $3 AND NOT replaced",
			"imm", contract, range.since, range.until);
}

/* A version that takes over has those that it copied.  No bucket exceeds a year. */
void
pgd_merged_hand_over(int contract, int version)
{
	pgd_sql(
		"DELETE FROM druid.merged m WHERE contract = $1 AND NOT EXISTS "
		"(SELECT FROM druid.bucket b WHERE b.contract = $1 AND version = $2 "
		"AND b.since > m.since - interval '1 year' AND b.since < m.until "
		"AND b.until > m.since AND state = 'kept' AND druid_rows > 0)",
		"ii", contract, version);
}
