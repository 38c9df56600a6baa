/*
 * adopted.c
 *		What an adopted spec had that a contract's other settings cannot say.
 *
 * The setting "adopted" holds:
 *	dimensions	each as the spec declared it, in its order
 *	derived		the names of the dimensions and metrics that are no field
 *	metrics		that are not a plain aggregate of a column
 *	transforms, filter
 *	inputs		the columns that all these read, which DDL must not take away
 *	reads		for each derived name, the fields of the input that it comes from
 *	orphans		those of the metrics whose input is in no column
 *	relics		columns of the segments that loads do not fill, and when each ends
 *	counted		whether the segments can tell how many source rows they hold
 *	rollup		whether the spec had it on
 *	supervisor	if it was one, its input and tuning as they were then
 *	keys		those that we do not know, by the part of the spec that had them
 *
 * The setting "declared_types" has the encoding that each declared dimension's
 * column had.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/adopted.h"

/*
 * A column's dimension as the spec declared it, until the column's type
 * changes.
 */
Jsonb *
pgd_adopted_declared(const Jsonb *settings, const PgdField *field)
{
	Jsonb *then =
		pgd_json_field(pgd_json_get(settings, "declared_types"), field->name);

	if (then == NULL || field->hidden ||
		!pgd_json_is(then, "", pgd_definition_form(field)))
		return NULL;
	each (Jsonb, dimension, pgd_json_items(settings, "adopted.dimensions"))
		if (pgd_json_is(dimension, "name", field->name))
			return dimension;
	return NULL;
}

/* Does a dimension of the declared type hold the same, whoever sends the value? */
bool
pgd_adopted_sent_alike(const PgdType *type, const char *declared)
{
	if (type->kind == PGD_KIND_NUMERIC || type->kind == PGD_KIND_FLOAT ||
		type->kind == PGD_KIND_DOUBLE || type->kind == PGD_KIND_BOOL)
		return !pgd_text_equal(declared, "string");
	return !type->array && type->kind != PGD_KIND_MONEY &&
		   type->kind != PGD_KIND_CHAR && type->kind != PGD_KIND_OTHER &&
		   (type->kind < PGD_KIND_BYTES || type->kind > PGD_KIND_TIMESTAMPTZ);
}

/* Does Druid throw rows away on purpose? */
bool
pgd_adopted_filters(const PgdDefinition *definition)
{
	return pgd_json_get(definition->settings, "adopted.filter") != NULL;
}

/*
 * Can the totals of segments that we did not load be held against the table's?
 */
bool
pgd_adopted_comparable(const PgdDefinition *definition)
{
	return !pgd_json_is(definition->settings, "adopted.counted", "false") &&
		   !pgd_adopted_filters(definition);
}

bool
pgd_adopted_derived(const PgdDefinition *definition, const Jsonb *dimension)
{
	return pgd_text_in(pgd_json_text(dimension, "name"),
					   pgd_json_texts(definition->settings, "adopted.derived"));
}

/* The names that its transforms give a value. */
List *
pgd_adopted_transformed(const PgdDefinition *definition)
{
	List *names = NIL;

	each (Jsonb, transform,
		  pgd_json_items(definition->settings, "adopted.transforms"))
		names = lappend(names, pgd_json_text(transform, "name"));
	return names;
}

/* Does a field of the input's flattenSpec seem to read this column? */
bool
pgd_adopted_flattens(const PgdDefinition *definition, const char *column)
{
	each (Jsonb, field,
		  pgd_json_items(definition->settings,
						 "input.inputFormat.flattenSpec.fields"))
		if (pgd_json_text(field, "expr") &&
			strstr(pgd_json_text(field, "expr"), column))
			return true;
	return false;
}

/*
 * Its metrics, but for those that one of the contract's own has since replaced.
 */
List *
pgd_adopted_metrics(const PgdDefinition *definition)
{
	List *metrics = NIL;

	each (Jsonb, metric,
		  pgd_json_items(definition->settings, "adopted.metrics"))
		if (!pgd_json_text(metric, "name") ||
			!pgd_definition_field(definition, pgd_json_text(metric, "name")))
			metrics = lappend(metrics, metric);
	return metrics;
}

/* The contract's own dimensions and the derived ones, in the spec's order. */
List *
pgd_adopted_dimensions(const PgdDefinition *definition, const List *own)
{
	List *rest = list_copy(own);
	List *all = NIL;

	each (Jsonb, declared,
		  pgd_json_items(definition->settings, "adopted.dimensions"))
	{
		Jsonb *dimension =
			pgd_adopted_derived(definition, declared) ? declared : NULL;

		each (Jsonb, other, rest)
			if (pgd_json_is(other, "name", pgd_json_text(declared, "name")))
				dimension = other;
		rest = list_delete_ptr(rest, dimension);
		if (dimension)
			all = lappend(all, dimension);
	}
	return list_concat(all, rest);
}

/* One part of a spec, with the keys put back that the adopted one had there. */
Jsonb *
pgd_adopted_patch(const PgdDefinition *definition, const char *part,
				  const Jsonb *own)
{
	return pgd_json_merge(
		pgd_json_field(pgd_json_get(definition->settings, "adopted.keys"),
					   part),
		own);
}

/* Those of its metrics whose input is in no column. */
List *
pgd_adopted_orphan_metrics(const PgdDefinition *definition)
{
	List *names = pgd_json_texts(definition->settings, "adopted.orphans");
	List *metrics = NIL;

	each (Jsonb, metric, pgd_adopted_metrics(definition))
		if (pgd_text_in(pgd_json_text(metric, "name"), names))
			metrics = lappend(metrics, metric);
	return metrics;
}

/* The columns that someone else's segments have from an instant on, and a load would empty. */
List *
pgd_adopted_relics(const PgdDefinition *definition, int64 since)
{
	Jsonb *ends = pgd_json_get(definition->settings, "adopted.relics");
	List *names = NIL;

	each (char, name, pgd_json_keys(ends))
		if (pgd_json_int(pgd_json_field(ends, name), "") > since &&
			!pgd_definition_field(definition, name))
			names = lappend(names, name);
	return names;
}

/* A filtered metric may leave its name to the aggregator inside it. */
char *
pgd_adopted_metric_name(const Jsonb *metric)
{
	return pgd_json_text(
		metric, pgd_json_get(metric, "name") ? "name" : "aggregator.name");
}

/* The datasource's columns that are no field. */
List *
pgd_adopted_names(const PgdDefinition *definition)
{
	List *names = NIL;

	each (char, name, pgd_json_texts(definition->settings, "adopted.derived"))
		if (!pgd_definition_field(definition, name))
			names = lappend(names, name);
	return names;
}
