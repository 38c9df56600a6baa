/*
 * triggers.c
 *		The triggers through which writer.c sees a table's rows change.
 *
 * They are internal, as a foreign key's are, so pg_dump, psql and migration tools
 * do not list them.  They fire whatever session_replication_role is.
 *
 * All the work is done in their WHEN condition, which is never true.  So no event
 * is queued, and a statement's memory does not grow with its rows.  The condition
 * names no column, and so no ALTER TABLE is refused on its account.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "utils/memutils.h"

#include "changelog/triggers.h"
#include "util/compat.h"
#include "util/syscatalog.h"

#define PREFIX "pg_druid_"

static const struct
{
	int16 event;
	const char *function;
	bool has_old;
	bool has_new;
} kinds[] = {
	{TRIGGER_TYPE_INSERT, "log_insert", false, true},
	{TRIGGER_TYPE_UPDATE, "log_update", true, true},
	{TRIGGER_TYPE_DELETE, "log_delete", true, false},
};

/* A table's internal triggers, as Form_pg_trigger: ours, or else the others. */
static List *
internal_triggers(Oid relid, bool ours)
{
	List *triggers = NIL;

	foreach_ptr(HeapTupleData, tuple,
				pgd_syscatalog_scan(TriggerRelationId, TriggerRelidNameIndexId,
									Anum_pg_trigger_tgrelid, relid, NULL))
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);

		if (trigger->tgisinternal &&
			ours == (strncmp(NameStr(trigger->tgname), PREFIX,
							 strlen(PREFIX)) == 0))
			triggers = lappend(triggers, trigger);
	}
	return triggers;
}

/* Does the table have all of our triggers, and do they always fire? */
bool
pgd_triggers_are_on(Oid relid)
{
	size_t count = 0;

	foreach_ptr(FormData_pg_trigger, trigger, internal_triggers(relid, true))
		count += trigger->tgenabled == TRIGGER_FIRES_ALWAYS;
	return count == lengthof(kinds);
}

static Oid
our_function(const char *name, int count)
{
	static const Oid types[] = {OIDOID, INTERNALOID, INTERNALOID};

	return LookupFuncName(
		list_make2(makeString("druid"), makeString(pstrdup(name))), count,
		types, false);
}

static Var *
ctid_of(int row)
{
	return makeVar(row, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid,
				   0);
}

static Node *
condition(size_t kind)
{
	List *arguments = list_make1(
		makeVar(kinds[kind].has_old ? PRS2_OLD_VARNO : PRS2_NEW_VARNO,
				TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0));

	if (kinds[kind].has_old)
		arguments = lappend(arguments, ctid_of(PRS2_OLD_VARNO));
	if (kinds[kind].has_new)
		arguments = lappend(arguments, ctid_of(PRS2_NEW_VARNO));
	return (Node *) makeFuncExpr(
		our_function(kinds[kind].function, list_length(arguments)), BOOLOID,
		arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

/* Makes the triggers, in place of any that are off.  Takes ShareRowExclusiveLock. */
void
pgd_triggers_create(Oid relid)
{
	ObjectAddress extension = {ExtensionRelationId,
							   get_extension_oid("pg_druid", false)};

	pgd_triggers_drop(relid);
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		CreateTrigStmt *statement = makeNode(CreateTrigStmt);
		ObjectAddress trigger;

		statement->trigname = psprintf(PREFIX "%s", kinds[i].function);
		statement->row = true;
		statement->timing = TRIGGER_TYPE_AFTER;
		statement->events = kinds[i].event;
		trigger = CreateTriggerFiringOn(
			statement, NULL, relid, InvalidOid, InvalidOid, InvalidOid,
			our_function("log_trigger", 0), InvalidOid, condition(i), true,
			false, TRIGGER_FIRES_ALWAYS);

		/* DROP EXTENSION then needs no CASCADE. */
		recordDependencyOn(&trigger, &extension, DEPENDENCY_AUTO);
		CommandCounterIncrement();
	}
}

/* Drops our triggers.  If there are any, it takes AccessExclusiveLock. */
void
pgd_triggers_drop(Oid relid)
{
	foreach_ptr(FormData_pg_trigger, trigger, internal_triggers(relid, true))
	{
		ObjectAddress address = {TriggerRelationId, trigger->oid};

		performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
		CommandCounterIncrement();
	}
}

/*
 * Makes ENABLE or DISABLE TRIGGER ALL mean all but ours, in a statement that is about
 * to run.  Otherwise it would need a superuser, and would stop the log.
 */
void
pgd_triggers_spare(AlterTableStmt *statement)
{
	MemoryContext caller =
		MemoryContextSwitchTo(GetMemoryChunkContext(statement));
	List *commands = NIL;

	foreach_ptr(AlterTableCmd, command, statement->cmds)
	{
		bool enable = command->subtype == AT_EnableTrigAll;
		Oid relid = enable || command->subtype == AT_DisableTrigAll
						? RangeVarGetRelid(statement->relation, NoLock, true)
						: InvalidOid;

		commands = lappend(commands, command);
		if (!OidIsValid(relid) || internal_triggers(relid, true) == NIL)
			continue;
		command->subtype = enable ? AT_EnableTrigUser : AT_DisableTrigUser;
		foreach_ptr(FormData_pg_trigger, other, internal_triggers(relid, false))
		{
			AlterTableCmd *named = makeNode(AlterTableCmd);

			named->subtype = enable ? AT_EnableTrig : AT_DisableTrig;
			named->name = NameStr(other->tgname);
			commands = lappend(commands, named);
		}
	}
	if (list_length(commands) > list_length(statement->cmds))
		statement->cmds = commands;
	MemoryContextSwitchTo(caller);
}
