/*
 * srf.c
 *		Returns a set of rows from an SQL function.
 */
#include "postgres.h"

#include "funcapi.h"
#include "catalog/pg_type.h"

#include "util/srf.h"

/* Adds a row, given as a JSON array of its columns. */
void
pgd_srf_add_row(FunctionCallInfo fcinfo, const Jsonb *row)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *items = pgd_json_items(row, "");
	char **texts = palloc0(result->setDesc->natts * sizeof(char *));

	for (int i = 0; i < list_length(items); i++)
	{
		Jsonb *item = list_nth(items, i);

		texts[i] =
			item && TupleDescAttr(result->setDesc, i)->atttypid == JSONBOID
				? pgd_json_print(item)
				: pgd_json_text(item, "");
	}
	tuplestore_puttuple(result->setResult,
						BuildTupleFromCStrings(
							TupleDescGetAttInMetadata(result->setDesc), texts));
}
