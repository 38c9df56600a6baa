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
#include "run/caller.h"

#define OWNED                                                                  \
	"SELECT id, name FROM druid.standing WHERE pg_has_role($1, coalesce(owner, 0), 'USAGE')"

/* Rows of id and name. */
List *
pgd_caller_contracts(void)
{
	return pgd_sql(OWNED " ORDER BY name", "o", GetUserId());
}

static int
find_contract(const char *typed)
{
	List *rows = pgd_sql(OWNED " AND name = $2", "ot", GetUserId(), typed);
	List *names = NIL;
	char *name;

	if (rows)
		return (int) pgd_row_int(linitial(rows), "id");
	rows = pgd_caller_contracts();
	each (PgdRow, row, rows)
		names = lappend(names, pgd_row_text(row, "name"));
	name = pgd_text_match(typed, names);
	if (name)
		return find_contract(name);

	/* The source's name will do, if it has only one contract. */
	rows = pgd_sql(
		"SELECT id FROM (" OWNED ") c JOIN druid.latest ON contract = id "
		"WHERE lower($2) IN (lower(seen #>> '{shape,name}'), lower(format("
		"'%s.%s', seen #>> '{shape,schema}', seen #>> '{shape,name}')))",
		"ot", GetUserId(), pgd_text_replace(pgd_text_trim(typed), "\"", ""));
	if (list_length(rows) != 1)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("Druid contract \"%s\" does not exist, or is not yours",
						pgd_text_clip(typed, 200)),
				 errhint("%s", names ? pgd_text_suggest(typed, names)
									 : "Make one with druid_pin.")));
	return (int) pgd_row_int(linitial(rows), "id");
}

/* The id of the contract that the function's first argument names. */
int
pgd_caller_find(FunctionCallInfo fcinfo, PgdIntent intent)
{
	char *typed =
		PG_ARGISNULL(0) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(0));
	int id;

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
