/*
 * overrides.c
 *		What an adopted spec had that a contract's other settings cannot say.
 */
#include "postgres.h"

#include "model/overrides.h"
#include "util/text.h"

/*
 * A column's dimension as the spec declared it, until the column's type
 * changes.
 */
Jsonb *
pgd_overrides_declared(const PgdSettings *settings, const PgdField *field)
{
	Jsonb *then =
		pgd_json_field(settings->overrides.declared_types, field->name);

	if (then == NULL || field->hidden ||
		!pgd_json_is(then, "", pgd_definition_form(field)))
		return NULL;
	foreach_ptr(Jsonb, dimension, settings->overrides.dimensions)
		if (pgd_json_is(dimension, "name", field->name))
			return dimension;
	return NULL;
}

/* Does a dimension of the declared type hold the same, whoever sends the value? */
bool
pgd_overrides_sent_alike(const PgdType *type, const char *declared)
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
pgd_overrides_filters(const PgdDefinition *definition)
{
	return definition->settings->overrides.filter != NULL;
}

/*
 * Can the totals of segments that we did not load be held against the table's?
 */
bool
pgd_overrides_comparable(const PgdDefinition *definition)
{
	return !definition->settings->overrides.uncounted &&
		   !pgd_overrides_filters(definition);
}

bool
pgd_overrides_derived(const PgdDefinition *definition, const Jsonb *dimension)
{
	return pgd_text_in(pgd_json_text(dimension, "name"),
					   definition->settings->overrides.derived);
}

/* The names that its transforms give a value. */
List *
pgd_overrides_transformed(const PgdDefinition *definition)
{
	List *names = NIL;

	foreach_ptr(Jsonb, transform, definition->settings->overrides.transforms)
		names = lappend(names, pgd_json_text(transform, "name"));
	return names;
}

/* Does a field of the input's flattenSpec seem to read this column? */
bool
pgd_overrides_flattens(const PgdDefinition *definition, const char *column)
{
	foreach_ptr(Jsonb, field,
				pgd_json_items(definition->settings->io_config,
							   "inputFormat.flattenSpec.fields"))
		if (pgd_json_text(field, "expr") &&
			strstr(pgd_json_text(field, "expr"), column))
			return true;
	return false;
}

/*
 * Its metrics, but for those that one of the contract's own has since replaced.
 */
List *
pgd_overrides_metrics(const PgdDefinition *definition)
{
	List *metrics = NIL;

	foreach_ptr(Jsonb, metric, definition->settings->overrides.metrics)
		if (!pgd_json_text(metric, "name") ||
			!pgd_definition_field(definition, pgd_json_text(metric, "name")))
			metrics = lappend(metrics, metric);
	return metrics;
}

/* The contract's own dimensions and the derived ones, in the spec's order. */
List *
pgd_overrides_dimensions(const PgdDefinition *definition, const List *own)
{
	List *rest = list_copy(own);
	List *all = NIL;

	foreach_ptr(Jsonb, declared, definition->settings->overrides.dimensions)
	{
		Jsonb *dimension =
			pgd_overrides_derived(definition, declared) ? declared : NULL;

		foreach_ptr(Jsonb, other, rest)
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
pgd_overrides_patch(const PgdDefinition *definition, const char *part,
					const Jsonb *own)
{
	return pgd_json_merge(
		pgd_json_field(definition->settings->overrides.keys, part), own);
}

/* Those of its metrics whose input is in no column. */
List *
pgd_overrides_orphan_metrics(const PgdDefinition *definition)
{
	const List *names = definition->settings->overrides.orphans;
	List *metrics = NIL;

	foreach_ptr(Jsonb, metric, pgd_overrides_metrics(definition))
		if (pgd_text_in(pgd_json_text(metric, "name"), names))
			metrics = lappend(metrics, metric);
	return metrics;
}

/* The columns that someone else's segments have from an instant on, and a load would empty. */
List *
pgd_overrides_extra_columns(const PgdDefinition *definition, int64 since)
{
	Jsonb *ends = definition->settings->overrides.extra_columns;
	List *names = NIL;

	foreach_ptr(char, name, pgd_json_keys(ends))
		if (pgd_json_int(pgd_json_field(ends, name), "") > since &&
			!pgd_definition_field(definition, name))
			names = lappend(names, name);
	return names;
}

/* A filtered metric may leave its name to the aggregator inside it. */
char *
pgd_overrides_metric_name(const Jsonb *metric)
{
	return pgd_json_text(
		metric, pgd_json_get(metric, "name") ? "name" : "aggregator.name");
}

/* The datasource's columns that are no field. */
List *
pgd_overrides_names(const PgdDefinition *definition)
{
	List *names = NIL;

	foreach_ptr(char, name, definition->settings->overrides.derived)
		if (!pgd_definition_field(definition, name))
			names = lappend(names, name);
	return names;
}

/* Was its supervisor running before the contract was? */
bool
pgd_overrides_took_supervisor(const PgdDefinition *definition)
{
	return definition->version == 1 &&
		   definition->settings->overrides.supervisor;
}
