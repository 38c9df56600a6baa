/*
 * mirror.c
 *		Counts the rows that on_delete => 'mirror' would erase from Druid.
 *
 * The ledger knows, except where the table may have lost rows since it was compared.
 */
#include "postgres.h"

#include "catalog/ledger.h"
#include "changelog/follow.h"
#include "inspect/mirror.h"
#include "source/fingerprint_scan.h"
#include "util/compat.h"
#include "util/ranges.h"

/* With scan, the caller has locked the source, and the accepted revision can read it. */
int64
pgd_mirror_erases(const PgdContract *contract, bool scan)
{
	const PgdDefinition *definition = pgd_contract_serving(contract);
	PgdLedger ledger = {contract->id, definition};
	PgdRowSource times = {contract->accepted,
						  list_make1(linitial(contract->accepted->fields))};
	PgdRange range = PGD_ALL_TIME;
	List *lost = NIL;
	int64 rows = 0;

	foreach_ptr(PgdWritten, written,
				scan && definition == contract->accepted
					? pgd_follow_written(contract->id, definition)
					: NIL)
		if (written->writes & (PGD_WRITE_DELETED | PGD_WRITE_UNKNOWN))
			lost = pgd_ranges_add(
				lost, pgd_calendar_widen(definition->settings->bucket,
										 written->range));
	times.within = pgd_ranges_merge(lost);
	for (; range.since < PGD_TIME_MAX;
		 range = (PgdRange){range.until, PGD_TIME_MAX})
	{
		PgdScanResult *now;

		range = pgd_ledger_window(ledger, range);
		now = lost ? pgd_fingerprint_scan(&times, range) : NULL;
		range.until = now ? now->until : range.until;
		foreach_ptr(PgdLedgerEntry, entry, pgd_ledger_read(ledger, range))
		{
			PgdFingerprint *left =
				now ? pgd_fingerprint_find(now->fingerprints, entry->start)
					: NULL;
			const PgdFingerprint *remains = entry->history.remains;

			if (pgd_ranges_find(times.within, entry->start))
				entry->source_rows = left ? left->rows : 0;
			if (entry->state != PGD_BUCKET_EXPIRED)
				rows += Max(Max(entry->druid_rows - entry->source_rows, 0),
							remains ? entry->history.rows - remains->rows : 0);
		}
	}
	return rows;
}
