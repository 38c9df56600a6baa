/*
 * cut.c
 *		Divides rows between batch loads and a stream, so that each counts once.
 *
 * Debezium's records name their transaction, so there a cut is a snapshot: the
 * load reads the rows that it sees, and the supervisor drops their records,
 * however late or often they come.  That takes no lock and no key.  Other
 * records tell nothing but their time, so there a cut is only a range of time.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/cut.h"

/* As long as Kafka keeps a record by default, and so can deliver it again. */
#define KEPT_MILLIS (7 * PGD_MILLIS_PER_DAY)
#define KEPT_CUTS 100

static const PgdMember cut_members[] = {
	PGD_MEMBER("since", PgdCut, since, INT64, NULL),
	PGD_MEMBER("until", PgdCut, until, INT64, NULL),
	PGD_MEMBER("taken_at", PgdCut, taken_at, INT64, NULL),
	PGD_MEMBER("ahead", PgdCut, ahead, INT64, NULL),
	PGD_MEMBER("lsn", PgdCut, lsn, INT64, NULL),
	PGD_MEMBER("xmax", PgdCut, xmax, INT64, NULL),
	PGD_MEMBER("running", PgdCut, running, OIDS, NULL),
};

const PgdRecord pgd_cut_record = PGD_RECORD(PgdCut, cut_members, 1);

Jsonb *
pgd_cut_write(const List *cuts)
{
	List *items = NIL;

	each (PgdCut, cut, cuts)
		items = lappend(items, pgd_record_write(&pgd_cut_record, cut));
	return pgd_json("%J", items);
}

List *
pgd_cut_read(const Jsonb *json)
{
	List *cuts = NIL;

	each (Jsonb, item, pgd_json_items(json, ""))
		cuts = lappend(cuts, pgd_record_read(&pgd_cut_record, item));
	return cuts;
}

/* Does it hold even for records whose time cannot be read? */
bool
pgd_cut_is_total(const PgdCut *cut)
{
	return cut->lsn && cut->since == PGD_TIME_MIN && cut->until == PGD_TIME_MAX;
}

/* Cuts are kept in the order of their snapshots; each sees more than the last. */
List *
pgd_cut_add(const List *cuts, PgdCut *cut)
{
	List *kept = NIL;

	each (PgdCut, old, list_copy_tail(cuts, list_length(cuts) - KEPT_CUTS + 1))
		if ((old->since < cut->since || old->until > cut->until) &&
			(pgd_cut_is_total(old) ||
			 old->taken_at > cut->taken_at - KEPT_MILLIS))
			kept = lappend(kept, old);
	return lappend(kept, cut);
}

/*
 * jq for whether the snapshot sees the record of a Debezium envelope.  The LSN
 * keeps this true to the facts when transaction ids wrap around.
 */
char *
pgd_cut_sees(const PgdCut *cut)
{
	List *running = NIL;
	const ListCell *cell;

	foreach (cell, cut->running)
		running = lappend(running, psprintf("%u", lfirst_oid(cell)));
	return psprintf(
		"(.source | .lsn < " INT64_FORMAT
		" and (.txId + 4294967296 - " INT64_FORMAT
		") %% 4294967296 >= 2147483648 and ([.txId %% 4294967296] - [%s] | length) == 1)",
		cut->lsn, cut->xmax, pgd_text_join(running, ","));
}

/* jq for the number of the first cut that sees a record. */
char *
pgd_cut_first_to_see(const List *cuts)
{
	char *program = psprintf("%d", list_length(cuts));

	for (int i = list_length(cuts) - 1; i >= 0; i--)
		program =
			psprintf("%s then %d %s %s", pgd_cut_sees(list_nth(cuts, i)), i,
					 i == list_length(cuts) - 1 ? "else" : "elif", program);
	return cuts ? psprintf("if %s end", program) : program;
}

/*
 * Terms that narrow a Druid expression to the rows that no cut has taken.
 *  first_to_see names
 * the field with the result of pgd_cut_first_to_see(), if there are snapshots.
 */
char *
pgd_cut_filter(const List *cuts, const char *first_to_see)
{
	List *terms = NIL;

	for (int i = 0; i < list_length(cuts); i++)
	{
		const PgdCut *cut = list_nth(cuts, i);

		terms = lappend(
			terms,
			psprintf(" && (__time < " INT64_FORMAT " || __time >= " INT64_FORMAT
					 "%s)",
					 cut->since, cut->until,
					 cut->lsn ? psprintf(" || %s > %d", first_to_see, i) : ""));
	}
	return pgd_text_join(terms, "");
}
