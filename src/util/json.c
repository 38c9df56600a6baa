/*
 * json.c
 *		Building and reading jsonb.
 *
 * A NULL pointer stands for both an absent value and JSON's null, and every
 * reader accepts one, so that a lookup in a document of the wrong shape gives
 * NULL, 0 or NIL and never an error.  A path is keys joined by dots; "" is the
 * value itself.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/memutils.h"

#include "util/json.h"
#include "util/text.h"

static Jsonb *
from_text(const char *text)
{
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text)));
}

static void
append_text(StringInfo out, const char *text)
{
	if (text)
		escape_json(out, text);
	else
		appendStringInfoString(out, "null");
}

static void
append_json(StringInfo out, Jsonb *json)
{
	if (json)
		JsonbToCString(out, &json->root, (int) VARSIZE(json));
	else
		appendStringInfoString(out, "null");
}

static void
append_list(StringInfo out, const List *items, bool are_texts)
{
	appendStringInfoChar(out, '[');
	for (int i = 0; i < list_length(items); i++)
	{
		if (i > 0)
			appendStringInfoChar(out, ',');
		if (are_texts)
			append_text(out, list_nth(items, i));
		else
			append_json(out, list_nth(items, i));
	}
	appendStringInfoChar(out, ']');
}

/*
 * Builds a document from a template, in which ' stands for ".  Arguments are
 * always data: %s string, %d int, %l int64, %f double, %b bool, %j Jsonb,
 * %S List of strings, %J List of Jsonb.
 */
Jsonb *
pgd_json(const char *format, ...)
{
	StringInfoData out;
	va_list args;
	Jsonb *json;

	initStringInfo(&out);
	va_start(args, format);
	for (const char *c = format; *c; c++)
	{
		if (*c != '%')
			appendStringInfoChar(&out, (char) (*c == '\'' ? '"' : *c));
		else if (*++c == 's')
			append_text(&out, va_arg(args, const char *));
		else if (*c == 'd')
			appendStringInfo(&out, "%d", va_arg(args, int));
		else if (*c == 'l')
			appendStringInfo(&out, INT64_FORMAT, va_arg(args, int64));
		else if (*c == 'f')
			appendStringInfo(&out, "%.17g", va_arg(args, double));
		else if (*c == 'b')
			appendStringInfoString(&out, va_arg(args, int) ? "true" : "false");
		else if (*c == 'j')
			append_json(&out, va_arg(args, Jsonb *));
		else
			append_list(&out, va_arg(args, List *), *c == 'S');
	}
	va_end(args);
	json = from_text(out.data);
	pfree(out.data);
	return json;
}

/* Does the text nest beyond PGD_JSON_MAX_DEPTH before any invalid token? */
bool
pgd_json_too_deep(const char *text)
{
	JsonLexContext *lexer =
		pgd_json_lexer(text, (int) strlen(text), GetDatabaseEncoding(), false);
	int depth = 0;

	while (depth <= PGD_JSON_MAX_DEPTH && json_lex(lexer) == JSON_SUCCESS &&
		   lexer->token_type != JSON_TOKEN_END)
		if (lexer->token_type == JSON_TOKEN_OBJECT_START ||
			lexer->token_type == JSON_TOKEN_ARRAY_START)
			depth++;
		else if (lexer->token_type == JSON_TOKEN_OBJECT_END ||
				 lexer->token_type == JSON_TOKEN_ARRAY_END)
			depth--;
	pfree(lexer);
	return depth > PGD_JSON_MAX_DEPTH;
}

/*
 * As jsonb_in(), but returns NULL for invalid text, and if lenient also for
 * JSON that is too large, or not supported in SQL_ASCII.  Soft errors would not
 * cover the limit on size.
 */
Jsonb *
pgd_json_try_input(const char *text, bool lenient)
{
	MemoryContext context = CurrentMemoryContext;
	Jsonb *volatile json = NULL;

	/* The parser holds nothing but memory, so no subtransaction is needed. */
	PG_TRY();
	{
		json = from_text(text);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION &&
			!(lenient && (geterrcode() == ERRCODE_FEATURE_NOT_SUPPORTED ||
						  geterrcode() == ERRCODE_PROGRAM_LIMIT_EXCEEDED)))
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
	}
	PG_END_TRY();
	return json;
}

/* Parses untrusted text.  Returns NULL if it is invalid or nests too deeply. */
Jsonb *
pgd_json_parse(const char *text)
{
	MemoryContext context = CurrentMemoryContext;
	MemoryContext scratch;
	Jsonb *json;

	if (pgd_json_too_deep(text))
		return NULL;

	/* The parser's tree is ten times the size of the result. */
	scratch = AllocSetContextCreate(context, "pg_druid parse",
									ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(scratch);
	json = pgd_json_try_input(text, false);
	MemoryContextSwitchTo(context);
	if (json)
		json = memcpy(palloc(VARSIZE(json)), json, VARSIZE(json));
	MemoryContextDelete(scratch);
	return json;
}

char *
pgd_json_print(const Jsonb *json)
{
	StringInfoData out;

	initStringInfo(&out);
	append_json(&out, (Jsonb *) json);
	return out.data;
}

static Jsonb *
from_value(JsonbValue *value)
{
	return value && value->type != jbvNull ? JsonbValueToJsonb(value) : NULL;
}

/* Returns the value of one key, which may contain dots. */
Jsonb *
pgd_json_field(const Jsonb *object, const char *key)
{
	JsonbValue value;

	if (object == NULL || !JB_ROOT_IS_OBJECT(object))
		return NULL;
	return from_value(getKeyJsonValueFromContainer(
		(JsonbContainer *) &object->root, key, (int) strlen(key), &value));
}

/* Follows a path without copying.  False if it leads to nothing, or to null. */
static bool
locate(const Jsonb *json, const char *path, JsonbValue *value)
{
	if (json == NULL)
		return false;
	if (!JsonbExtractScalar((JsonbContainer *) &json->root, value))
		JsonbToJsonbValue((Jsonb *) json, value);
	while (*path)
	{
		int length = (int) strcspn(path, ".");

		if (value->type != jbvBinary ||
			!JsonContainerIsObject(value->val.binary.data) ||
			!getKeyJsonValueFromContainer(value->val.binary.data, path, length,
										  value))
			return false;
		path += length + (path[length] == '.');
	}
	return value->type != jbvNull;
}

Jsonb *
pgd_json_get(const Jsonb *json, const char *path)
{
	JsonbValue value;

	return locate(json, path, &value) ? JsonbValueToJsonb(&value) : NULL;
}

/* Returns a string, number or boolean as text; NULL for anything else. */
char *
pgd_json_text(const Jsonb *json, const char *path)
{
	JsonbValue value;

	if (!locate(json, path, &value))
		return NULL;
	if (value.type == jbvString)
		return pnstrdup(value.val.string.val, value.val.string.len);
	if (value.type == jbvNumeric)
		return numeric_normalize(value.val.numeric);
	if (value.type == jbvBool)
		return pstrdup(value.val.boolean ? "true" : "false");
	return NULL;
}

int64
pgd_json_int(const Jsonb *json, const char *path)
{
	char *text = pgd_json_text(json, path);

	return text ? strtoll(text, NULL, 10) : 0;
}

/* Also reads "NaN" and "Infinity", which Druid sends as strings. */
double
pgd_json_real(const Jsonb *json, const char *path)
{
	char *text = pgd_json_text(json, path);

	return text ? strtod(text, NULL) : 0;
}

bool
pgd_json_bool(const Jsonb *json, const char *path)
{
	return pgd_json_is(json, path, "true");
}

/* Is the scalar at the path, as text, equal to this text? */
bool
pgd_json_is(const Jsonb *json, const char *path, const char *text)
{
	return pgd_text_equal(pgd_json_text(json, path), text);
}

/* Returns an array's elements as a List of Jsonb, with NULL for null. */
List *
pgd_json_items(const Jsonb *json, const char *path)
{
	JsonbValue array;
	JsonbValue value;
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	List *items = NIL;

	if (!locate(json, path, &array) || array.type != jbvBinary)
		return NIL;
	iterator = JsonbIteratorInit(array.val.binary.data);
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
		if (token == WJB_ELEM)
			items = lappend(items, from_value(&value));
	return items;
}

/* The scalar elements of an array, as text. */
List *
pgd_json_texts(const Jsonb *json, const char *path)
{
	List *texts = NIL;

	foreach_ptr(Jsonb, item, pgd_json_items(json, path))
	{
		char *text = pgd_json_text(item, "");

		if (text)
			texts = lappend(texts, text);
	}
	return texts;
}

List *
pgd_json_keys(const Jsonb *object)
{
	JsonbValue key;
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	List *keys = NIL;

	if (object == NULL)
		return NIL;
	iterator = JsonbIteratorInit((JsonbContainer *) &object->root);
	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
		if (token == WJB_KEY)
			keys =
				lappend(keys, pnstrdup(key.val.string.val, key.val.string.len));
	return keys;
}

/* Returns the name of the value's type, as jsonb_typeof() does. */
const char *
pgd_json_type(const Jsonb *json)
{
	JsonbValue value;

	return locate(json, "", &value) ? JsonbTypeName(&value) : "null";
}

bool
pgd_json_equal(const Jsonb *a, const Jsonb *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return compareJsonbContainers((JsonbContainer *) &a->root,
								  (JsonbContainer *) &b->root) == 0;
}

/* A copy of the object with one key set, or removed if the value is NULL. */
Jsonb *
pgd_json_set(const Jsonb *object, const char *key, const Jsonb *value)
{
	if (value)
		return pgd_json_merge(object, pgd_json("{%s:%j}", key, value));
	if (object == NULL)
		return NULL;
	return DatumGetJsonbP(DirectFunctionCall2(
		jsonb_delete, PointerGetDatum(object), CStringGetTextDatum(key)));
}

/* Builds an object from parallel lists, skipping keys whose value is NULL. */
Jsonb *
pgd_json_object(const List *keys, const List *values)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoChar(&out, '{');
	for (int i = 0; i < list_length(keys); i++)
	{
		if (list_nth(values, i) == NULL)
			continue;
		if (out.len > 1)
			appendStringInfoChar(&out, ',');
		append_text(&out, list_nth(keys, i));
		appendStringInfoChar(&out, ':');
		append_json(&out, list_nth(values, i));
	}
	appendStringInfoChar(&out, '}');
	return from_text(out.data);
}

/* Merges two objects.  Where both have a key, over's value wins. */
Jsonb *
pgd_json_merge(const Jsonb *under, const Jsonb *over)
{
	if (under == NULL || over == NULL)
		return (Jsonb *) (under ? under : over);
	return DatumGetJsonbP(DirectFunctionCall2(
		jsonb_concat, PointerGetDatum(under), PointerGetDatum(over)));
}
