/*
 * caller.c
 *		What the SQL functions share: finding a contract that the caller may
 *		drive, and returning rows.
 *
 * To anyone but its owner, a contract does not exist.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "base/compat.h"
#include "base/text.h"
#include "pg/binding.h"
#include "pg/version.h"
#include "run/caller.h"

static bool
is_owned(int id)
{
	return has_privs_of_role(GetUserId(), pgd_store_owner(id));
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(pgd_row_text(lfirst(a), "name"),
				  pgd_row_text(lfirst(b), "name"));
}

/* Rows of id and name, by name. */
List *
pgd_caller_contracts(void)
{
	List *rows = NIL;

	pgd_version_check(ERROR);
	each (PgdRow, row, pgd_sql_lookup("contract", NULL, 0))
		if (is_owned((int) pgd_row_int(row, "id")))
			rows = lappend(rows, row);
	list_sort(rows, compare_names);
	return rows;
}

/* The only one of some contracts whose source has that name, or 0. */
static int
find_by_source(const List *rows, const char *typed)
{
	char *bare = pgd_text_replace(pgd_text_trim(typed), "\"", "");
	List *ids = NIL;

	each (PgdRow, row, rows)
	{
		PgdContract *contract = pgd_store_load((int) pgd_row_int(row, "id"));
		PgdShape *shape = contract ? contract->seen->shape : NULL;

		if (shape && (pg_strcasecmp(bare, shape->name) == 0 ||
					  pg_strcasecmp(bare, psprintf("%s.%s", shape->schema,
												   shape->name)) == 0))
			ids = lappend_int(ids, contract->id);
	}
	return list_length(ids) == 1 ? linitial_int(ids) : 0;
}

static int
find_contract(const char *typed)
{
	int id = pgd_store_named(typed);
	List *names = NIL;
	List *rows;
	char *name;

	if (id != 0 && is_owned(id))
		return id;
	rows = pgd_caller_contracts();
	each (PgdRow, row, rows)
		names = lappend(names, pgd_row_text(row, "name"));
	name = pgd_text_match(typed, names);
	id = name ? pgd_store_named(name) : find_by_source(rows, typed);
	if (id == 0 || !is_owned(id))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("Druid contract \"%s\" does not exist, or is not yours",
						pgd_text_clip(typed, 200)),
				 errhint("%s", names ? pgd_text_suggest(typed, names)
									 : "Make one with druid_pin.")));
	return id;
}

/* The id of the contract that the function's first argument names. */
int
pgd_caller_find(FunctionCallInfo fcinfo, PgdIntent intent)
{
	char *typed =
		PG_ARGISNULL(0) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(0));
	int id;

	pgd_version_check(ERROR);
	if (typed == NULL)
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("the contract's name cannot be null"),
						errhint("druid.contracts lists the names.")));
	if (intent != PGD_TO_READ)
	{
		PreventCommandIfReadOnly(
			psprintf("%s()", get_func_name(fcinfo->flinfo->fn_oid)));
		pgd_binding_ensure(true);
	}
	id = find_contract(typed);
	if (intent == PGD_TO_CHANGE)
		pgd_store_lock(id, true);
	return id;
}

PgdContract *
pgd_caller_contract(FunctionCallInfo fcinfo, PgdIntent intent)
{
	PgdContract *contract = pgd_store_load(pgd_caller_find(fcinfo, intent));

	if (contract == NULL || !has_privs_of_role(GetUserId(), contract->owner))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("the Druid contract was removed meanwhile"),
						errhint("druid.contracts lists the names.")));
	if (intent == PGD_TO_CHANGE && !contract->bound)
		contract = pgd_binding_write(contract);
	return contract;
}

/* The range that the second and third arguments give. */
PgdRange
pgd_caller_range(FunctionCallInfo fcinfo)
{
	PgdRange range = {
		PG_ARGISNULL(1) ? PGD_TIME_MIN
						: pgd_calendar_instant(PG_GETARG_TIMESTAMPTZ(1)),
		PG_ARGISNULL(2) ? PGD_TIME_MAX
						: pgd_calendar_instant(PG_GETARG_TIMESTAMPTZ(2))};

	if (range.since >= range.until)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("since must be earlier than until"),
			 errhint(
				 "The range runs from since up to, and not including, until.")));
	return range;
}

/* Deciding what leaves a table for Druid is its owner's right. */
void
pgd_caller_require_source(const PgdShape *shape)
{
	if (!shape->missing && !has_privs_of_role(GetUserId(), shape->owner))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of %s", pgd_shape_name(shape)),
						errhint("Call this as %s, or as a member of that role.",
								GetUserNameFromId(shape->owner, false))));
}

/* Does nothing for NULL. */
void
pgd_caller_raise(const PgdProblem *problem)
{
	if (problem)
		ereport(ERROR,
				(errcode(problem->sqlerrcode), errmsg("%s", problem->message),
				 errhint("%s", problem->hint)));
}

/* Sets a function up to return a set. */
Tuplestorestate *
pgd_caller_result(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller;
	TupleDesc desc;

	if (result == NULL || !IsA(result, ReturnSetInfo) ||
		!(result->allowedModes & SFRM_Materialize) ||
		get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot return a set of rows here"),
						errhint("Call the function in FROM.")));
	caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
	result->returnMode = SFRM_Materialize;
	result->setDesc = CreateTupleDescCopy(desc);
	result->setResult = tuplestore_begin_heap(
		(result->allowedModes & SFRM_Materialize_Random) != 0, false, work_mem);
	MemoryContextSwitchTo(caller);
	return result->setResult;
}

/* Adds a row, given as a JSON array of its columns. */
void
pgd_caller_return(FunctionCallInfo fcinfo, const Jsonb *row)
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
