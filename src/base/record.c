/*
 * record.c
 *		Structs to jsonb and back, driven by a table of their members.
 *
 * Member names and enum names are the stored format.  A member that is zero is
 * left out and a missing key reads as zero, so a new member whose zero means
 * "as before" needs no upgrade step.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/record.h"
#include "base/text.h"

static JsonbValue *push_record(JsonbParseState **state, const PgdRecord *record,
							   const void *value);

static JsonbValue
text_value(const char *text)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = (char *) text;
	value.val.string.len = (int) strlen(text);
	return value;
}

static JsonbValue
number_value(Numeric number)
{
	return (JsonbValue){.type = jbvNumeric, .val.numeric = number};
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

static void
push_list(JsonbParseState **state, const PgdMember *member, const List *items)
{
	pushJsonbValue(state, WJB_BEGIN_ARRAY, NULL);
	for (int i = 0; i < list_length(items); i++)
	{
		JsonbValue value;

		if (member->type == PGD_MEMBER_RECORDS)
			push_record(state, member->detail, list_nth(items, i));
		else
		{
			value = member->type == PGD_MEMBER_OIDS
						? number_value(int64_to_numeric(list_nth_oid(items, i)))
						: text_value(list_nth(items, i));
			pushJsonbValue(state, WJB_ELEM, &value);
		}
	}
	pushJsonbValue(state, WJB_END_ARRAY, NULL);
}

static void
push_member(JsonbParseState **state, const PgdMember *member, const void *at)
{
	JsonbValue value = {.type = jbvBool, .val.boolean = true};

	switch (member->type)
	{
		case PGD_MEMBER_BOOL:
			break;
		case PGD_MEMBER_INT:
			value = number_value(int64_to_numeric(*(const int *) at));
			break;
		case PGD_MEMBER_OID:
			value = number_value(int64_to_numeric(*(const Oid *) at));
			break;
		case PGD_MEMBER_INT64:
			value = number_value(int64_to_numeric(*(const int64 *) at));
			break;
		case PGD_MEMBER_REAL:
			value = text_value(psprintf("%.17g", *(const double *) at));
			break;
		case PGD_MEMBER_ENUM:
			value = text_value(
				((const char *const *) member->detail)[*(const int *) at]);
			break;
		case PGD_MEMBER_TEXT:
			value = text_value(*(char *const *) at);
			break;
		case PGD_MEMBER_JSON:
			JsonbToJsonbValue(*(Jsonb *const *) at, &value);
			break;
		case PGD_MEMBER_RECORD:
			push_record(state, member->detail, *(void *const *) at);
			return;
		case PGD_MEMBER_OIDS:
		case PGD_MEMBER_TEXTS:
		case PGD_MEMBER_RECORDS:
			push_list(state, member, *(List *const *) at);
			return;
	}
	pushJsonbValue(state, WJB_VALUE, &value);
}

static JsonbValue *
push_record(JsonbParseState **state, const PgdRecord *record, const void *value)
{
	pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < record->count; i++)
	{
		const PgdMember *member = &record->members[i];
		const void *at = (const char *) value + member->offset;
		JsonbValue key = text_value(member->key);

		if (is_zero(member, at))
			continue;
		pushJsonbValue(state, WJB_KEY, &key);
		push_member(state, member, at);
	}
	return pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

Jsonb *
pgd_record_write(const PgdRecord *record, const void *value)
{
	JsonbParseState *state = NULL;

	return value ? JsonbValueToJsonb(push_record(&state, record, value)) : NULL;
}

/* The place of a name in names, which end in NULL; 0 for NULL. */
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

static void
read_member(const PgdMember *member, const Jsonb *json, void *at)
{
	const char *key = member->key;

	switch (member->type)
	{
		case PGD_MEMBER_BOOL:
			*(bool *) at = pgd_json_bool(json, key);
			break;
		case PGD_MEMBER_INT:
			*(int *) at = (int) pgd_json_int(json, key);
			break;
		case PGD_MEMBER_OID:
			*(Oid *) at = (Oid) pgd_json_int(json, key);
			break;
		case PGD_MEMBER_OIDS:
			each (Jsonb, item, pgd_json_items(json, key))
				*(List **) at =
					lappend_oid(*(List **) at, (Oid) pgd_json_int(item, ""));
			break;
		case PGD_MEMBER_INT64:
			*(int64 *) at = pgd_json_int(json, key);
			break;
		case PGD_MEMBER_REAL:
			*(double *) at = pgd_json_real(json, key);
			break;
		case PGD_MEMBER_ENUM:
			*(int *) at =
				pgd_record_enum(member->detail, pgd_json_text(json, key));
			break;
		case PGD_MEMBER_TEXT:
			*(char **) at = pgd_json_text(json, key);
			break;
		case PGD_MEMBER_TEXTS:
			*(List **) at = pgd_json_texts(json, key);
			break;
		case PGD_MEMBER_JSON:
			*(Jsonb **) at = pgd_json_get(json, key);
			break;
		case PGD_MEMBER_RECORD:
			*(void **) at =
				pgd_record_read(member->detail, pgd_json_get(json, key));
			break;
		case PGD_MEMBER_RECORDS:
			each (Jsonb, item, pgd_json_items(json, key))
			{
				*(List **) at = lappend(*(List **) at,
										pgd_record_read(member->detail, item));
				pfree(item);
			}
			break;
	}
}

void *
pgd_record_read(const PgdRecord *record, const Jsonb *json)
{
	char *value;

	if (json == NULL)
		return NULL;
	value = palloc0(record->size);
	for (int i = 0; i < record->count; i++)
		read_member(&record->members[i], json,
					value + record->members[i].offset);
	return value;
}
