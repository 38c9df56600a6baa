/*
 * record.c
 *		Structs to jsonb and back, driven by a table of their members.
 *
 * The members' keys and the enums' codes are what is stored.  A member that is
 * zero is left out and a missing key reads as zero, so a new member whose zero
 * means "as before" needs no upgrade step.  Any other change needs a new format
 * number, and code that reads the older ones.  A record with no number (as in
 * 0.1) is in format 1.  A format that is newer than the library's is refused.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "util/record.h"

static const PgdMember format_member =
	PGD_MEMBER("format", PgdRecord, format, INT, NULL);

static JsonbValue record_value(const PgdRecord *record, const void *value);
static void *read_record(const PgdRecord *record, const JsonbValue *json);

static JsonbValue
text_value(const char *text)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = (char *) text;
	value.val.string.len = (int) strlen(text);
	return value;
}

static JsonbValue
number_value(int64 number)
{
	return (JsonbValue){.type = jbvNumeric,
						.val.numeric = int64_to_numeric(number)};
}

static bool
is_zero(const PgdMember *member, const void *at)
{
	switch (member->type)
	{
		case PGD_MEMBER_BOOL:
			return !*(const bool *) at;
		case PGD_MEMBER_INT:
		case PGD_MEMBER_OID:
		case PGD_MEMBER_ENUM:
			return *(const int *) at == 0;
		case PGD_MEMBER_INT64:
			return *(const int64 *) at == 0;
		case PGD_MEMBER_REAL:
			return *(const double *) at == 0;
		default:
			return *(void *const *) at == NULL;
	}
}

static JsonbValue
list_value(const PgdMember *member, const List *items)
{
	JsonbValue array = {.type = jbvArray};
	JsonbValue *elements = palloc(list_length(items) * sizeof(JsonbValue));

	for (int i = 0; i < list_length(items); i++)
		if (member->type == PGD_MEMBER_RECORDS)
			elements[i] = record_value(member->detail, list_nth(items, i));
		else if (member->type == PGD_MEMBER_OIDS)
			elements[i] = number_value(list_nth_oid(items, i));
		else
			elements[i] = text_value(list_nth(items, i));
	array.val.array.elems = elements;
	array.val.array.nElems = list_length(items);
	return array;
}

/* Unpacks a document, so that it can become part of another. */
static JsonbValue
json_value(Jsonb *json)
{
	JsonbParseState *state = NULL;
	JsonbValue packed;

	JsonbToJsonbValue(json, &packed);
	pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
	pushJsonbValue(&state, WJB_ELEM, &packed);
	return pushJsonbValue(&state, WJB_END_ARRAY, NULL)->val.array.elems[0];
}

static JsonbValue
member_value(const PgdMember *member, const void *at)
{
	switch (member->type)
	{
		case PGD_MEMBER_BOOL:
			break;
		case PGD_MEMBER_INT:
			return number_value(*(const int *) at);
		case PGD_MEMBER_OID:
			return number_value(*(const Oid *) at);
		case PGD_MEMBER_INT64:
			return number_value(*(const int64 *) at);
		case PGD_MEMBER_REAL:
			return text_value(psprintf("%.17g", *(const double *) at));
		case PGD_MEMBER_ENUM:
			return text_value(
				((const char *const *) member->detail)[*(const int *) at]);
		case PGD_MEMBER_TEXT:
			return text_value(*(char *const *) at);
		case PGD_MEMBER_JSON:
			return json_value(*(Jsonb *const *) at);
		case PGD_MEMBER_CODED:
			return json_value(((const PgdCodec *) member->detail)
								  ->encode(*(void *const *) at));
		case PGD_MEMBER_RECORD:
			return record_value(member->detail, *(void *const *) at);
		case PGD_MEMBER_OIDS:
		case PGD_MEMBER_TEXTS:
		case PGD_MEMBER_RECORDS:
			return list_value(member, *(List *const *) at);
	}
	return (JsonbValue){.type = jbvBool, .val.boolean = true};
}

/* jsonb keeps an object's keys in order of length, and then of their bytes. */
static int
compare_key(const PgdMember *member, const JsonbValue *key)
{
	if (member->key_length != key->val.string.len)
		return member->key_length - key->val.string.len;
	return memcmp(member->key, key->val.string.val, member->key_length);
}

/* Inserts in key order: pushJsonbValue() would make DDL wait twice as long. */
static void
add_member(JsonbValue *object, const PgdMember *member, const void *owner)
{
	const void *at = (const char *) owner + member->offset;
	JsonbPair *pairs = object->val.object.pairs;
	int place;

	if (is_zero(member, at))
		return;
	for (place = object->val.object.nPairs++;
		 place > 0 && compare_key(member, &pairs[place - 1].key) < 0; place--)
		pairs[place] = pairs[place - 1];
	pairs[place].key = text_value(member->key);
	pairs[place].value = member_value(member, at);
}

static JsonbValue
record_value(const PgdRecord *record, const void *value)
{
	JsonbValue object = {.type = jbvObject};

	object.val.object.pairs = palloc((record->count + 1) * sizeof(JsonbPair));
	add_member(&object, &format_member, record);
	for (int i = 0; i < record->count; i++)
		add_member(&object, &record->members[i], value);
	return object;
}

/* Returns a struct as a jsonb object, or NULL for NULL. */
Jsonb *
pgd_record_write(const PgdRecord *record, const void *value)
{
	JsonbValue object;

	if (value == NULL)
		return NULL;
	object = record_value(record, value);
	return JsonbValueToJsonb(&object);
}

/* Returns name's index in a NULL-ended array, 0 for NULL; raises if unknown. */
int
pgd_record_enum(const char *const *names, const char *name)
{
	for (int i = 0; names[i]; i++)
		if (name == NULL || strcmp(names[i], name) == 0)
			return i;
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("unrecognized stored value \"%s\"", name),
			 errhint("A newer release of pg_druid may have written it.")));
}

/* A value of another type than its member's reads as zero. */
static char *
text_in(const JsonbValue *json)
{
	return json->type == jbvString
			   ? pnstrdup(json->val.string.val, json->val.string.len)
			   : NULL;
}

static int64
number_in(const JsonbValue *json)
{
	return json->type == jbvNumeric
			   ? DatumGetInt64(DirectFunctionCall1(
					 numeric_int8, NumericGetDatum(json->val.numeric)))
			   : 0;
}

static List *
read_list(const PgdMember *member, const JsonbValue *json)
{
	JsonbIterator *iterator = json->type == jbvBinary
								  ? JsonbIteratorInit(json->val.binary.data)
								  : NULL;
	JsonbIteratorToken token;
	JsonbValue item;
	List *items = NIL;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token != WJB_ELEM)
			continue;
		if (member->type == PGD_MEMBER_OIDS)
			items = lappend_oid(items, (Oid) number_in(&item));
		else if (member->type == PGD_MEMBER_RECORDS)
			items = lappend(items, read_record(member->detail, &item));
		else if (item.type == jbvString)
			items = lappend(items, text_in(&item));
	}
	return items;
}

static void
read_member(const PgdMember *member, JsonbValue *json, void *at)
{
	switch (member->type)
	{
		case PGD_MEMBER_BOOL:
			*(bool *) at = json->type == jbvBool && json->val.boolean;
			break;
		case PGD_MEMBER_INT:
			*(int *) at = (int) number_in(json);
			break;
		case PGD_MEMBER_OID:
			*(Oid *) at = (Oid) number_in(json);
			break;
		case PGD_MEMBER_INT64:
			*(int64 *) at = number_in(json);
			break;
		case PGD_MEMBER_REAL:
			*(double *) at =
				json->type == jbvString ? strtod(text_in(json), NULL) : 0;
			break;
		case PGD_MEMBER_ENUM:
			*(int *) at = pgd_record_enum(member->detail, text_in(json));
			break;
		case PGD_MEMBER_TEXT:
			*(char **) at = text_in(json);
			break;
		case PGD_MEMBER_JSON:
			*(Jsonb **) at =
				json->type == jbvNull ? NULL : JsonbValueToJsonb(json);
			break;
		case PGD_MEMBER_CODED:
			*(const void **) at = ((const PgdCodec *) member->detail)
									  ->decode(JsonbValueToJsonb(json));
			break;
		case PGD_MEMBER_RECORD:
			*(void **) at = read_record(member->detail, json);
			break;
		case PGD_MEMBER_OIDS:
		case PGD_MEMBER_TEXTS:
		case PGD_MEMBER_RECORDS:
			*(List **) at = read_list(member, json);
			break;
	}
}

/* NULL for a key that this release does not know. */
static const PgdMember *
member_named(const PgdRecord *record, const JsonbValue *key)
{
	for (int i = 0; i < record->count; i++)
		if (compare_key(&record->members[i], key) == 0)
			return &record->members[i];
	return NULL;
}

static void
check_format(const PgdRecord *record, JsonbContainer *object)
{
	JsonbValue format;

	if (record->format && JsonContainerIsObject(object) &&
		getKeyJsonValueFromContainer(object, format_member.key,
									 format_member.key_length, &format) &&
		number_in(&format) > record->format)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "cannot read data that pg_druid stored in format " INT64_FORMAT,
				 number_in(&format)),
			 errdetail("This release reads formats up to %d.", record->format),
			 errhint(
				 "Install the release of pg_druid that wrote it, or a later one.")));
}

static void *
read_record(const PgdRecord *record, const JsonbValue *json)
{
	const PgdMember *member = NULL;
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue item;
	char *value;

	if (json->type != jbvBinary)
		return NULL;
	check_format(record, json->val.binary.data);
	value = palloc0(record->size);
	iterator = JsonbIteratorInit(json->val.binary.data);
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
		if (token == WJB_KEY)
			member = member_named(record, &item);
		else if (token == WJB_VALUE && member)
			read_member(member, &item, value + member->offset);
	return value;
}

/* Returns a new struct read from jsonb, or NULL if json is NULL. */
void *
pgd_record_read(const PgdRecord *record, const Jsonb *json)
{
	JsonbValue root;

	if (json == NULL)
		return NULL;
	JsonbToJsonbValue((Jsonb *) json, &root);
	return read_record(record, &root);
}

static List *
copy_list(const PgdMember *member, const List *items)
{
	List *copy = list_copy(items);
	ListCell *cell;

	foreach(cell, copy)
		if (member->type == PGD_MEMBER_RECORDS)
			lfirst(cell) = pgd_record_copy(member->detail, lfirst(cell));
		else if (member->type == PGD_MEMBER_TEXTS)
			lfirst(cell) = pstrdup(lfirst(cell));
	return copy;
}

static void
copy_member(const PgdMember *member, const void *from, void *to)
{
	switch (member->type)
	{
		case PGD_MEMBER_BOOL:
		case PGD_MEMBER_INT:
		case PGD_MEMBER_OID:
		case PGD_MEMBER_INT64:
		case PGD_MEMBER_REAL:
		case PGD_MEMBER_ENUM:
		case PGD_MEMBER_CODED:
			memcpy(to, from, member->size);
			break;
		case PGD_MEMBER_TEXT:
			*(char **) to = pstrdup(*(char *const *) from);
			break;
		case PGD_MEMBER_JSON:
			*(Jsonb **) to =
				DatumGetJsonbPCopy(PointerGetDatum(*(Jsonb *const *) from));
			break;
		case PGD_MEMBER_RECORD:
			*(void **) to =
				pgd_record_copy(member->detail, *(void *const *) from);
			break;
		case PGD_MEMBER_OIDS:
		case PGD_MEMBER_TEXTS:
		case PGD_MEMBER_RECORDS:
			*(List **) to = copy_list(member, *(List *const *) from);
			break;
	}
}

/* Makes a deep copy of the stored members, and leaves the others zero. */
void *
pgd_record_copy(const PgdRecord *record, const void *value)
{
	char *copy = palloc0(record->size);

	for (int i = 0; i < record->count; i++)
	{
		const PgdMember *member = &record->members[i];
		const void *from = (const char *) value + member->offset;

		if (!is_zero(member, from))
			copy_member(member, from, copy + member->offset);
	}
	return copy;
}
