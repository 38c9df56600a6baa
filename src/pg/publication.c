/*
 * publication.c
 *		What of a table can reach Debezium.
 *
 * Nothing says which publication the connector uses, so the one that carries
 * most of the table stands for it.  Like catalog.c, this takes no lock.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_publication.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/stream.h"
#include "pg/publication.h"
#include "pg/sql.h"

/* As JSON, since the catalogs' columns differ from version to version. */
static List *
publications_of(Oid relid, bool own)
{
	List *found = NIL;

	each (
		PgdRow, row,
		pgd_sql(
			"SELECT to_jsonb(p) || coalesce(to_jsonb(r), '{}') AS facts FROM pg_class c CROSS JOIN pg_publication p "
			"LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid WHERE c.oid = $1 AND relpersistence = 'p' "
			"AND (puballtables OR prrelid IS NOT NULL OR " PGD_SCHEMA_PUBLISHED
			") AND ($2 OR NOT pubviaroot) ORDER BY pubname",
			"ob", relid, own))
		found = lappend(found, pgd_row_json(row, "facts"));
	return found;
}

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
		each (Jsonb, attnum, pgd_json_items(publication, "prattrs"))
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

/* Adds to a shape that was just read what matters only to Debezium. */
void
pgd_publication_read(PgdShape *shape, const Jsonb *settings)
{
	List *publications;
	const Jsonb *best = NULL;
	int best_score = -1;

	if (!pgd_stream_debezium(settings) || shape->missing)
		return;
	publications = publications_of(shape->oid, true);
	for (List *above = get_rel_relispartition(shape->oid)
						   ? get_partition_ancestors(shape->oid)
						   : NIL;
		 above; above = list_delete_first(above))
		publications = list_concat(publications,
								   publications_of(linitial_oid(above), false));
	each (Jsonb, publication, publications)
	{
		int score = fault_of(publication, shape) ? 0 : 1;

		each (PgdColumn, column, score ? shape->columns : NIL)
			score += !why_unsent(publication, shape, column);
		if (score > best_score)
			best = publication;
		best_score = Max(best_score, score);
	}

	shape->watched =
		list_append_unique_oid(shape->watched, PublicationRelationId);
	shape->published |= best != NULL;
	shape->withheld = best ? fault_of(best, shape) : "it is in no publication";
	each (PgdColumn, column, shape->columns)
	{
		column->unsent = why_unsent(best, shape, column);
		column->defaulted = !column->not_null && has_default(shape, column);
	}
}
