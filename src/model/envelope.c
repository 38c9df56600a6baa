/*
 * envelope.c
 *		Recognises a supervisor that only takes Debezium's envelope apart, so that
 *		format "debezium" can do that in its place.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/envelope.h"

static char *
expression_of(const PgdForeign *spec, const char *field)
{
	PgdItem *item = pgd_foreign_item(spec->flattened, field);
	char *expression = item ? pgd_json_text(item->node.json, "expr") : NULL;

	return expression ? expression : "";
}

bool
pgd_envelope_used(const PgdForeign *spec)
{
	return spec->stream &&
		   strstr(expression_of(spec, spec->time_field), ".after");
}

/* Is a field the column of its own name, taken out of the envelope as it is? */
static bool
is_column(const PgdForeign *spec, const PgdShape *shape, const char *field)
{
	char *expression = expression_of(spec, field);
	char *name = strrchr(expression, '.');

	return pgd_shape_column(shape, field) && strstr(expression, ".after") &&
		   strcmp(name + 1, field) == 0;
}

/* What the spec does besides, which format "debezium" would not; or NULL. */
char *
pgd_envelope_obstacle(const PgdForeign *spec, const PgdShape *shape)
{
	List *reads = list_make1(spec->time_field);

	if (spec->transforms || spec->discovers)
		return spec->transforms ? "it has transforms"
								: "it discovers dimensions";
	each (char, field, spec->filter_reads)
		if (strcmp(field, "op") != 0)
			return psprintf("it filters on \"%s\"", field);
	each (PgdItem, metric, spec->metrics)
		reads = list_concat(reads, metric->reads);
	each (PgdItem, dimension, spec->dimensions)
		reads = lappend(reads, dimension->name);
	each (char, field, reads)
		if (!is_column(spec, shape, field))
			return psprintf("its \"%s\" is not simply the column of that name",
							field);
	each (PgdItem, dimension, spec->dimensions)
		if (!pgd_adopted_sent_alike(
				pgd_shape_column(shape, dimension->name)->type,
				dimension->type))
			return psprintf(
				"it stores \"%s\" in another form than pg_druid does",
				dimension->name);
	return NULL;
}

/* The spec as it would be for bare rows. */
PgdForeign *
pgd_envelope_unwrap(const PgdForeign *spec)
{
	PgdForeign *bare = palloc(sizeof(PgdForeign));

	*bare = *spec;
	bare->format.json = pgd_json("{'type':'json'}");
	bare->flattened = bare->filter_reads = NIL;
	bare->transform_spec.json = NULL;
	bare->timestamp.json =
		pgd_json_set(spec->timestamp.json, "missingValue", NULL);
	return bare;
}
