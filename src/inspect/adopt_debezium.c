/*
 * adopt_debezium.c
 *		Recognises a supervisor that only unwraps Debezium's envelope, so that
 *		format "debezium" can replace it.
 */
#include "postgres.h"

#include "inspect/adopt_debezium.h"
#include "model/overrides.h"
#include "util/compat.h"

static char *
expression_of(const PgdParsedSpec *spec, const char *field)
{
	PgdItem *item = pgd_parsed_item(spec->flattened, field);
	char *expression = item ? pgd_json_text(item->node.json, "expr") : NULL;

	return expression ? expression : "";
}

/* True if a supervisor takes its time from Debezium's envelope. */
bool
pgd_envelope_used(const PgdParsedSpec *spec)
{
	return spec->stream &&
		   strstr(expression_of(spec, spec->time_field), ".after");
}

/* True if a field is the column of the same name, unwrapped and unchanged. */
static bool
is_column(const PgdParsedSpec *spec, const PgdShape *shape, const char *field)
{
	char *expression = expression_of(spec, field);
	char *name = strrchr(expression, '.');

	return pgd_shape_column(shape, field) && strstr(expression, ".after") &&
		   strcmp(name + 1, field) == 0;
}

/* Says what the spec does that format "debezium" would not, or returns NULL. */
char *
pgd_envelope_obstacle(const PgdParsedSpec *spec, const PgdShape *shape)
{
	List *reads = list_make1(spec->time_field);

	if (spec->transforms || spec->discovers)
		return spec->transforms ? "it has transforms"
								: "it discovers dimensions";
	foreach_ptr(char, field, spec->filter_reads)
		if (strcmp(field, "op") != 0)
			return psprintf("it filters on \"%s\"", field);
	foreach_ptr(PgdItem, metric, spec->metrics)
		reads = list_concat(reads, metric->reads);
	foreach_ptr(PgdItem, dimension, spec->dimensions)
		reads = lappend(reads, dimension->name);
	foreach_ptr(char, field, reads)
		if (!is_column(spec, shape, field))
			return psprintf("its \"%s\" is not simply the column of that name",
							field);
	foreach_ptr(PgdItem, dimension, spec->dimensions)
		if (!pgd_overrides_same_value(
				pgd_shape_column(shape, dimension->name)->type,
				dimension->type))
			return psprintf(
				"it stores \"%s\" in another form than pg_druid does",
				dimension->name);
	return NULL;
}

/* Returns a copy of the spec as it would be for rows with no envelope. */
PgdParsedSpec *
pgd_envelope_unwrap(const PgdParsedSpec *spec)
{
	PgdParsedSpec *bare = palloc(sizeof(PgdParsedSpec));

	*bare = *spec;
	bare->format.json = pgd_json("{'type':'json'}");
	bare->flattened = bare->filter_reads = NIL;
	bare->transform_spec.json = NULL;
	bare->timestamp.json =
		pgd_json_set(spec->timestamp.json, "missingValue", NULL);
	return bare;
}
