/*
 * row_drift.c
 *		Finds breaking changes that come with no DDL: a field inside jsonb that
 *		vanishes or changes type, and a key that starts to arrive null.
 *
 * What is normal for a field is what the ledger has seen of it, so a field that
 * was always optional, or a state that has been accepted, raises nothing.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "load/row_drift.h"
#include "model/document.h"
#include "source/scan.h"
#include "util/text.h"

/*
 * An optional field counts as vanished once its absence is this unlikely to be
 * chance; sooner, if a key that was never seen has come with it.
 */
#define CHANCE 1e-6
#define CHANCE_WITH_NEW_KEY 1e-2

#define MAX_KEYS 200
#define MAX_KEYS_NAMED 10

typedef struct Counts
{
	int64 rows;
	int64 present;
	int64 bad;
	int64 last;	  /* the latest time */
	int64 newest; /* where the latest bucket that has the field starts */
} Counts;

/* What the rows have where a path should lead. */
typedef struct PathScan
{
	const PgdField *field;
	List *key_paths;
	int64 usual_until; /* up to this time, rows may well lack the field */
	int64 lacking;
	List *usual_keys; /* of those rows, and of any that have it */
	List *other_keys; /* of the rest */
	const char *wrong_type;
} PathScan;

static void
count(Counts *counts, const PgdFingerprint *fingerprint, const char *name,
	  int sign)
{
	const PgdTotal *total = pgd_fingerprint_total(fingerprint, name);

	if (total == NULL)
		return;
	counts->last =
		counts->rows ? Max(counts->last, fingerprint->last) : fingerprint->last;
	if (total->present > 0)
		counts->newest = fingerprint->start;
	counts->rows += sign * fingerprint->rows;
	counts->present += sign * total->present;
	counts->bad += sign * total->bad;
}

/*
 * Why a JSON type is not the path's, or NULL if it is: a value can also be one
 * that Druid cannot hold for other reasons.
 */
static const char *
wrong_type(const PgdField *field, const char *type)
{
	bool number = strcmp(type, "number") == 0;

	if (field->encoding == PGD_AS_JSON || strcmp(type, field->path_type) == 0 ||
		(number && field->encoding == PGD_AS_DOUBLE))
		return NULL;
	return number && strcmp(field->path_type, "long") == 0
			   ? "a number that is no long"
			   : type;
}

/* Not all json is valid jsonb, so it is scanned as a string. */
static bool
is_scanned_as_text(const PgdField *field)
{
	return field->column->type->oid == JSONOID;
}

static void
note_keys(PgdScan *scan, const List *found, List **keys)
{
	MemoryContext row_context = MemoryContextSwitchTo(scan->context);

	foreach_ptr(char, key, found)
		if (list_length(*keys) < MAX_KEYS && !pgd_text_in(key, *keys))
			*keys = lappend(*keys, pstrdup(key));
	MemoryContextSwitchTo(row_context);
}

static bool
examine_row(PgdScan *scan, PgdValue *values)
{
	PathScan *seen = scan->arg;
	const PgdField *field = seen->field;
	Jsonb *document = scan->extra_value;
	List *matches;
	List *keys = NIL;

	if (document && is_scanned_as_text(field))
		document = pgd_document_parse(pgd_json_text(document, ""));
	if (document == NULL)
		return true;
	matches = pgd_document_query(document, field->path);
	seen->lacking += matches == NIL;
	if (values[1].bad && matches && seen->wrong_type == NULL)
		seen->wrong_type = wrong_type(field, pgd_json_type(linitial(matches)));
	foreach_ptr(char, path, seen->key_paths)
		foreach_ptr(Jsonb, key, pgd_document_query(document, path))
			keys = lappend(keys, pgd_json_text(key, ""));
	note_keys(scan, keys,
			  matches || values[0].integer <= seen->usual_until
				  ? &seen->usual_keys
				  : &seen->other_keys);
	return true;
}

/* A jsonpath for the keys of each object on the way to a field. */
static List *
key_paths(const char *path)
{
	List *paths = NIL;
	bool quoted = false;

	for (const char *c = path; *c && (quoted || (*c != '?' && *c != '(')); c++)
	{
		if (*c == '\\' && c[1])
			c++;
		else if (*c == '"')
			quoted = !quoted;
		else if (*c == '.' && !quoted)
			paths = lappend(
				paths, psprintf("%.*s.keyvalue().key", (int) (c - path), path));
	}
	return paths;
}

static PathScan *
scan_path(const PgdDefinition *definition, PgdField *field, PgdRange range,
		  int64 usual_until)
{
	PathScan *seen = palloc(sizeof(PathScan));
	PgdScan scan = {definition, list_make2(linitial(definition->fields), field),
					range, examine_row, seen};

	*seen = (PathScan){field, key_paths(field->path), usual_until};
	scan.extra =
		psprintf(is_scanned_as_text(field) ? "to_jsonb(%s::text)" : "%s::jsonb",
				 quote_identifier(field->column->name));
	pgd_scan_source(&scan);
	return seen;
}

static PgdAnomaly *
anomaly(const PgdField *field, PgdChangeKind kind, char *was, char *becomes)
{
	PgdAnomaly *found = palloc(sizeof(PgdAnomaly));

	*found = (PgdAnomaly){field->name, kind, was, becomes};
	return found;
}

static char *
path_as_it_was(const PgdField *field)
{
	return psprintf("%s at %s in \"%s\"", field->path_type, field->path,
					field->source);
}

static PgdAnomaly *
find_retyped(const PgdDefinition *definition, PgdField *field, PgdRange range)
{
	const char *type =
		scan_path(definition, field, range, PG_INT64_MIN)->wrong_type;

	return type ? anomaly(field, PGD_CHANGE_FIELD_RETYPED,
						  path_as_it_was(field), pstrdup(type))
				: NULL;
}

static List *
new_keys(const PathScan *seen)
{
	List *keys = NIL;

	if (list_length(seen->usual_keys) == MAX_KEYS)
		return NIL;
	foreach_ptr(char, key, seen->other_keys)
		if (!pgd_text_in(key, seen->usual_keys) &&
			list_length(keys) < MAX_KEYS_NAMED)
			keys = lappend(keys, pgd_text_clip(key, NAMEDATALEN));
	return keys;
}

static PgdAnomaly *
find_vanished(const PgdDefinition *definition, PgdField *field, PgdRange range,
			  Counts usual, Counts added, Counts lost)
{
	bool always = usual.present == usual.rows;
	bool stopped = added.present <= 0;
	int64 lacking = lost.rows + (stopped ? Max(added.rows, 0) : 0);
	double chance =
		pow(1 - (double) usual.present / (double) usual.rows, (double) lacking);
	PathScan *seen;
	List *keys;

	if (always ? added.present >= added.rows : chance > CHANCE_WITH_NEW_KEY)
		return NULL;

	/* The usual keys may be only in buckets that have not been written. */
	range.since = Min(range.since, usual.newest);
	seen = scan_path(definition, field, range,
					 always || lost.rows ? PG_INT64_MIN : usual.last);
	keys = new_keys(seen);
	if (seen->lacking == 0 || !(keys || (always ? stopped : chance <= CHANCE)))
		return NULL;
	return anomaly(field, PGD_CHANGE_FIELD_VANISHED, path_as_it_was(field),
				   keys ? psprintf("absent; %sbeside it: \"%s\"",
								   seen->usual_keys ? "new " : "",
								   pgd_text_join(keys, "\", \""))
						: "absent");
}

/*
 * Returns a PgdAnomaly for each field in which a window's fingerprints differ
 * from what is usual in the ledger.  What is usual in a recent window is taken
 * from all that is within lookback.
 */
List *
pgd_row_drift_find(PgdLedger ledger, const PgdDefinition *definition,
				   const List *fields, PgdRange window,
				   const List *fingerprints, int64 horizon)
{
	List *entries = NIL;
	List *anomalies = NIL;

	foreach_ptr(PgdField, field, fields)
	{
		Counts usual = {0};
		Counts added = {0};
		Counts lost = {0}; /* buckets that no longer have the field */
		PgdAnomaly *found = NULL;
		PgdRange range;

		if (!field->path && !field->key)
			continue;
		if (entries == NIL)
			entries = pgd_ledger_read(
				ledger, (PgdRange){Min(window.since, horizon), window.until});
		foreach_ptr(PgdFingerprint, fingerprint, fingerprints)
			count(&added, fingerprint, field->name, 1);
		foreach_ptr(PgdLedgerEntry, entry, entries)
		{
			PgdFingerprint *now =
				pgd_fingerprint_find(fingerprints, entry->start);
			const PgdTotal *before;
			bool comparable;

			count(&usual, entry->fingerprint, field->name, 1);

			if (now == NULL || entry->fingerprint == NULL)
				continue;

			/* A bucket that lost rows says nothing of how rows arrive. */
			before = pgd_fingerprint_total(entry->fingerprint, field->name);
			comparable = before && now->rows >= entry->fingerprint->rows;
			count(&added, comparable ? entry->fingerprint : now, field->name,
				  -1);
			if (comparable && before->present > 0 &&
				pgd_fingerprint_total(now, field->name)->present == 0)
				count(&lost, entry->fingerprint, field->name, 1);
		}
		if (usual.present == 0 || fingerprints == NIL)
			continue;
		range = (PgdRange){((PgdFingerprint *) linitial(fingerprints))->first,
						   ((PgdFingerprint *) llast(fingerprints))->last + 1};
		if (field->path && usual.bad == 0 && added.bad > 0)
			found = find_retyped(definition, field, range);
		if (field->path && found == NULL)
			found = find_vanished(definition, field, range, usual, added, lost);
		if (!field->path && usual.present == usual.rows &&
			added.present < added.rows)
			found = anomaly(field, PGD_CHANGE_KEY_NULL, "never null",
							"null in some rows");
		if (found)
			anomalies = lappend(anomalies, found);
	}
	return anomalies;
}
