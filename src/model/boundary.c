/*
 * boundary.c
 *		Divides rows between batch loads and a stream, so that each counts once.
 *
 * Debezium's records name their transaction, so there a cut is a snapshot: the
 * load reads the rows that it sees, and the supervisor drops their records,
 * however late or often they come.  That takes no lock and no key.  Other
 * records tell nothing but their time, so there a cut is only a range of time.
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

/* Does it hold even for records whose time cannot be read? */
bool
pgd_boundary_is_total(const PgdBoundary *boundary)
{
	return boundary->lsn && boundary->since == PGD_TIME_MIN &&
		   boundary->until == PGD_TIME_MAX;
}

/* Cuts are kept in the order of their snapshots; each sees more than the last. */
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
 * jq for whether the snapshot sees the record of a Debezium envelope.  The LSN
 * keeps this true to the facts when transaction ids wrap around.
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

/* jq for the number of the first cut that sees a record. */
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
 * Terms that narrow a Druid expression to the rows that no cut has taken.
 *  first_to_see names
 * the field with the result of pgd_boundary_first_to_see(), if there are snapshots.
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
