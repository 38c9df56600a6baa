/*
 * debezium_publication.c
 *		Finds which rows and columns of a table are published to Debezium.
 *
 * We cannot tell which publication the connector uses, so we assume the one
 * that publishes most of the table.  Like read_shape.c, this takes no lock.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_publication.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/publication.h"
#include "input/debezium_publication.h"
#include "util/compat.h"

static char *
fault_of(const Jsonb *publication, const PgdShape *shape)
{
	const char *fault = NULL;

	if (!pgd_json_bool(publication, "pubinsert"))
		fault = "does not publish inserts";
	else if (pgd_json_get(publication, "prqual"))
		fault = "has a row filter";
	else if (get_rel_relkind(shape->oid) == RELKIND_PARTITIONED_TABLE &&
			 !pgd_json_bool(publication, "pubviaroot"))
		fault = "lacks publish_via_partition_root";
	return fault ? psprintf("publication \"%s\" %s",
							pgd_json_text(publication, "pubname"), fault)
				 : NULL;
}

static char *
why_unsent(const Jsonb *publication, const PgdShape *shape,
		   const PgdColumn *column)
{
	char generated = get_attgenerated(shape->oid, (AttrNumber) column->attnum);

	if (pgd_json_get(publication, "prattrs"))
	{
		foreach_ptr(Jsonb, attnum, pgd_json_items(publication, "prattrs"))
			if (pgd_json_int(attnum, "") == column->attnum)
				return NULL;
		return psprintf("publication \"%s\" does not list it",
						pgd_json_text(publication, "pubname"));
	}
	if (generated &&
		!pgd_json_is(publication, "pubgencols", psprintf("%c", generated)))
		return "it is generated, and no publication carries it";
	return NULL;
}

static bool
has_default(const PgdShape *shape, const PgdColumn *column)
{
	HeapTuple tuple =
		SearchSysCacheCopyAttNum(shape->oid, (int16) column->attnum);

	return tuple && ((Form_pg_attribute) GETSTRUCT(tuple))->atthasdef &&
		   !((Form_pg_attribute) GETSTRUCT(tuple))->attgenerated;
}

/*
 * The read_shape callback: records whether the table's inserts and each of its
 * columns are published.
 */
void
pgd_debezium_read_publication(PgdShape *shape)
{
	List *publications;
	const Jsonb *best = NULL;
	int best_score = -1;

	if (shape->missing)
		return;
	publications = pgd_publication_list(shape->oid, true);
	for (List *above = get_rel_relispartition(shape->oid)
						   ? get_partition_ancestors(shape->oid)
						   : NIL;
		 above; above = list_delete_first(above))
		publications = list_concat(
			publications, pgd_publication_list(linitial_oid(above), false));
	foreach_ptr(Jsonb, publication, publications)
	{
		int score = fault_of(publication, shape) ? 0 : 1;

		foreach_ptr(PgdColumn, column, score ? shape->columns : NIL)
			score += !why_unsent(publication, shape, column);
		if (score > best_score)
			best = publication;
		best_score = Max(best_score, score);
	}

	shape->watched =
		list_append_unique_oid(shape->watched, PublicationRelationId);
	shape->published |= best != NULL;
	shape->withheld = best ? fault_of(best, shape) : "it is in no publication";
	foreach_ptr(PgdColumn, column, shape->columns)
	{
		column->unsent = why_unsent(best, shape, column);
		column->defaulted = !column->not_null && has_default(shape, column);
	}
}
