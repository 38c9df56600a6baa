/*
 * boundary.c
 *		Divides rows between batch loads and a stream, so that each counts once.
 *
 * Debezium's records name their transaction, so its boundary is a snapshot: the
 * load reads the rows that the snapshot sees, and the supervisor drops their
 * records, however late or often they come.  That takes no lock and no key.
 * Other records have only a time, so their boundary is a range of time.
 */
#include "postgres.h"

#include "model/boundary.h"
#include "util/calendar.h"
#include "util/text.h"

/* As long as Kafka keeps a record by default, and so can deliver it again. */
#define KEPT_MILLIS (7 * PGD_MILLIS_PER_DAY)
#define KEPT_BOUNDARIES 100

static const PgdMember boundary_members[] = {
	PGD_MEMBER("since", PgdBoundary, since, INT64, NULL),
	PGD_MEMBER("until", PgdBoundary, until, INT64, NULL),
	PGD_MEMBER("taken_at", PgdBoundary, taken_at, INT64, NULL),
	PGD_MEMBER("ahead", PgdBoundary, ahead, INT64, NULL),
	PGD_MEMBER("lsn", PgdBoundary, lsn, INT64, NULL),
	PGD_MEMBER("xmax", PgdBoundary, xmax, INT64, NULL),
	PGD_MEMBER("running", PgdBoundary, running, OIDS, NULL),
};

const PgdRecord pgd_boundary_record =
	PGD_RECORD(PgdBoundary, boundary_members, 1);

Jsonb *
pgd_boundary_write(const List *boundaries)
{
	List *items = NIL;

	foreach_ptr(PgdBoundary, boundary, boundaries)
		items =
			lappend(items, pgd_record_write(&pgd_boundary_record, boundary));
	return pgd_json("%J", items);
}

List *
pgd_boundary_read(const Jsonb *json)
{
	List *boundaries = NIL;

	foreach_ptr(Jsonb, item, pgd_json_items(json, ""))
		boundaries =
			lappend(boundaries, pgd_record_read(&pgd_boundary_record, item));
	return boundaries;
}

/* Is it a snapshot of all time, which covers even records with no time? */
bool
pgd_boundary_is_total(const PgdBoundary *boundary)
{
	return boundary->lsn && boundary->since == PGD_TIME_MIN &&
		   boundary->until == PGD_TIME_MAX;
}

/*
 * Appends a boundary, and drops those that it covers or that have expired.  The
 * list is in order of snapshots: each sees more than the one before.
 */
List *
pgd_boundary_add(const List *boundaries, PgdBoundary *boundary)
{
	List *kept = NIL;

	foreach_ptr(PgdBoundary, old,
				list_copy_tail(boundaries,
							   list_length(boundaries) - KEPT_BOUNDARIES + 1))
		if ((old->since < boundary->since || old->until > boundary->until) &&
			(pgd_boundary_is_total(old) ||
			 old->taken_at > boundary->taken_at - KEPT_MILLIS))
			kept = lappend(kept, old);
	return lappend(kept, boundary);
}

/*
 * Returns jq for whether the snapshot sees the record in a Debezium envelope.
 * The LSN keeps the test correct when transaction ids wrap around.
 */
char *
pgd_boundary_sees(const PgdBoundary *boundary)
{
	List *running = NIL;
	const ListCell *cell;

	foreach(cell, boundary->running)
		running = lappend(running, psprintf("%u", lfirst_oid(cell)));
	return psprintf(
		"(.source | .lsn < " INT64_FORMAT
		" and (.txId + 4294967296 - " INT64_FORMAT
		") %% 4294967296 >= 2147483648 and ([.txId %% 4294967296] - [%s] | length) == 1)",
		boundary->lsn, boundary->xmax, pgd_text_join(running, ","));
}

/* Returns jq for the index of the first boundary that sees a record. */
char *
pgd_boundary_first_to_see(const List *boundaries)
{
	char *program = psprintf("%d", list_length(boundaries));

	for (int i = list_length(boundaries) - 1; i >= 0; i--)
		program = psprintf(
			"%s then %d %s %s", pgd_boundary_sees(list_nth(boundaries, i)), i,
			i == list_length(boundaries) - 1 ? "else" : "elif", program);
	return boundaries ? psprintf("if %s end", program) : program;
}

/*
 * Returns terms that narrow a Druid expression to the rows outside every
 * boundary.  If there are snapshots, first_to_see names the field that has the
 * result of pgd_boundary_first_to_see().
 */
char *
pgd_boundary_filter(const List *boundaries, const char *first_to_see)
{
	List *terms = NIL;

	for (int i = 0; i < list_length(boundaries); i++)
	{
		const PgdBoundary *boundary = list_nth(boundaries, i);

		terms = lappend(terms,
						psprintf(" && (__time < " INT64_FORMAT
								 " || __time >= " INT64_FORMAT "%s)",
								 boundary->since, boundary->until,
								 boundary->lsn
									 ? psprintf(" || %s > %d", first_to_see, i)
									 : ""));
	}
	return pgd_text_join(terms, "");
}
