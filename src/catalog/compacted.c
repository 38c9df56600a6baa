/*
 * compacted.c
 *		The segments in which Druid has compacted several buckets into one.
 *
 * Their rows have moved to earlier buckets, so to load a part of one would
 * count some rows twice, or lose them.  They are stored, in druid.merged,
 * because a copy of one has the same rows but no longer looks compacted.
 * "seen" is from pgd_segments_compacted().
 */
#include "postgres.h"

#include "catalog/compacted.h"
#include "catalog/sql.h"
#include "util/compat.h"

/* From the .sql files beside this one; see src/embed.awk. */
extern const char pgd_compacted_learn_sql[];
extern const char pgd_compacted_read_sql[];

/* Stores the segments in seen.  True if they are the contract's first. */
bool
pgd_compacted_learn(int contract, const Jsonb *seen)
{
	return JB_ROOT_COUNT(seen) > 0 &&
		   pgd_sql(pgd_compacted_learn_sql, "ij", contract, seen) != NIL;
}

/* The PgdRanges, in order, of stored or seen segments that overlap a range. */
List *
pgd_compacted_read(int contract, PgdRange range, const Jsonb *seen)
{
	List *compacted = NIL;

	foreach_ptr(PgdRow, row,
				pgd_sql(pgd_compacted_read_sql, "ijmm", contract, seen,
						range.since, range.until))
	{
		PgdRange *one = palloc(sizeof(PgdRange));

		*one = pgd_row_range(row);
		compacted = lappend(compacted, one);
	}
	return compacted;
}

/* The first of these segments that a range covers only in part, or NULL. */
const PgdRange *
pgd_compacted_straddling(const List *compacted, PgdRange range)
{
	foreach_ptr(PgdRange, one, compacted)
		if (one->since >= range.until)
			break;
		else if (one->until > range.since &&
				 (one->since < range.since || one->until > range.until))
			return one;
	return NULL;
}

/* Is a bucket only a part of one of these? Loading it would double rows. */
bool
pgd_compacted_has(const List *compacted, const PgdGranularity *unit,
				  int64 start)
{
	return pgd_compacted_straddling(
			   compacted, (PgdRange){start, pgd_calendar_next(unit, start)}) !=
		   NULL;
}

/*
 * Marks the segments within a range as replaced.  They stay on record, as Druid
 * lists one while any part of it is not overshadowed.
 */
void
pgd_compacted_replaced(int contract, PgdRange range)
{
	pgd_sql("UPDATE druid.merged SET replaced = true WHERE contract = $1 AND "
			"since >= $2 AND until <= $3 AND NOT replaced",
			"imm", contract, range.since, range.until);
}

/* Forgets the segments that a newly serving version has not copied. */
void
pgd_compacted_hand_over(int contract, int version)
{
	/* No bucket is longer than a year. */
	pgd_sql(
		"DELETE FROM druid.merged m WHERE contract = $1 AND NOT EXISTS "
		"(SELECT FROM druid.bucket b WHERE b.contract = $1 AND version = $2 "
		"AND b.since > m.since - interval '1 year' AND b.since < m.until "
		"AND b.until > m.since AND state = 'kept' AND druid_rows > 0)",
		"ii", contract, version);
}
