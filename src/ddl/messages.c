/*
 * messages.c
 *		Words what the DBA is told about a change: its effect, and what to do.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "ddl/messages.h"
#include "model/history.h"
#include "model/revision.h"
#include "util/text.h"

/* Returns SELECT function('contract'), ready to paste. */
char *
pgd_messages_call(const char *function, const PgdContract *contract)
{
	return psprintf("SELECT %s(%s)", function,
					quote_literal_cstr(contract->name));
}

/* Describes the breaking ones among some changes, on one line. */
char *
pgd_messages_breaking(const List *changes)
{
	List *texts = NIL;

	foreach_ptr(PgdChange, change, changes)
		if (change->class == PGD_CLASS_BREAKING)
			texts = lappend(texts, pgd_classify_describe(change));
	return pgd_text_join(texts, "; ");
}

static char *
next_datasource(const PgdContract *contract, const PgdDefinition *wanted)
{
	return pgd_revision_datasource(contract->accepted, wanted,
								   pgd_contract_next_version(contract));
}

/*
 * True if a break starts a new version without druid_evolve.  An anomaly in the
 * rows themselves never does.
 */
bool
pgd_messages_auto_versions(const PgdContract *contract,
						   const PgdDefinition *wanted)
{
	return contract->started &&
		   wanted->settings->on_breaking == PGD_ON_BREAKING_VERSION &&
		   !wanted->problems && !wanted->anomalies;
}

/* True if DDL can undo the break: it cannot restore lost values or a table. */
static bool
can_undo(const PgdContract *contract, const PgdDefinition *wanted)
{
	if (wanted->shape->rewritten ||
		(wanted->shape->missing && !wanted->shape->view))
		return false;
	foreach_ptr(PgdField, field, contract->accepted->fields)
	{
		PgdColumn *now =
			field->column ? pgd_shape_counterpart(contract->accepted->shape,
												  field->column, wanted->shape)
						  : NULL;

		if (field->column && (now == NULL || now->rewritten))
			return false;
	}
	return true;
}

/* Says what a change will do in Druid. */
char *
pgd_messages_action(const PgdContract *contract, const PgdDefinition *wanted,
					const PgdChange *change, bool accepted)
{
	const char *next;

	if (change->class != PGD_CLASS_BREAKING)
		return pstrdup(change->effect);
	if (!contract->sent)
		next = "Nothing has been sent yet, so accepting it amends version 1.";
	else if (accepted || pgd_messages_auto_versions(contract, wanted))
		next = psprintf("\"%s\" is built, and takes over once it is verified.",
						next_datasource(contract, wanted));
	else
		next =
			psprintf("Nothing more is loaded into \"%s\" until the change is "
					 "accepted%s.",
					 contract->accepted->datasource,
					 can_undo(contract, wanted) ? " or undone" : "");
	if (contract->sent && !wanted->problems &&
		(change->kind == PGD_CHANGE_ON_DELETE ||
		 !pgd_history_can_copy(
			 contract->accepted,
			 pgd_revision_accept(contract->accepted, wanted, true,
								 pgd_contract_next_version(contract)))))
		next = psprintf(
			"%s History that the source no longer has stays in \"%s\" alone.",
			next, contract->accepted->datasource);
	return psprintf("%s %s", change->effect, next);
}

/* Returns the hint that says how to resolve a breaking change. */
char *
pgd_messages_resolution(const PgdContract *contract,
						const PgdDefinition *wanted)
{
	if (wanted->problems)
		return ((PgdProblem *) linitial(wanted->problems))->hint;
	return psprintf("Run %s to accept it and build \"%s\"%s.",
					pgd_messages_call("druid_evolve", contract),
					next_datasource(contract, wanted),
					can_undo(contract, wanted) ? ", or undo the change" : "");
}

/* Returns the hint for a change.  breaking is true if any in the drift is. */
static char *
next_step(const PgdContract *contract, const PgdDefinition *wanted,
		  const PgdChange *change, bool accepted, bool breaking)
{
	bool quarantined =
		breaking && !accepted && !pgd_messages_auto_versions(contract, wanted);

	if (change->advice)
		return pstrdup(change->advice);
	if (quarantined && change->class == PGD_CLASS_BREAKING)
		return psprintf("%s%s", pgd_messages_resolution(contract, wanted),
						wanted->settings->on_breaking == PGD_ON_BREAKING_REJECT
							? " Otherwise this transaction is rejected."
							: "");

	if (change->ignored)
		return "To have it loaded, name it in dimensions with druid_alter.";
	if (quarantined)
		return psprintf(
			"It waits for a breaking change, which SELECT * FROM druid_drift(%s) shows.",
			quote_literal_cstr(contract->name));
	if (!contract->started && !accepted)
		return psprintf("Run %s to start loading.",
						pgd_messages_call("druid_evolve", contract));
	if (contract->paused || contract->copy)
		return psprintf("The contract is paused. Druid follows after %s.",
						pgd_messages_call("druid_resume", contract));
	if (breaking && contract->sent)
		return psprintf(
			"Once %s returns, point queries at \"%s\". The old datasource gets no more rows.",
			pgd_messages_call("druid_wait", contract),
			next_datasource(contract, wanted));
	return psprintf("%s%s returns once Druid has followed.",
					change->class == PGD_CLASS_NARROWING
						? "Check that Druid's queries allow for that. "
					: change->fills ? ""
									: "Nothing to do. ",
					pgd_messages_call("druid_wait", contract));
}

static ErrorData *
new_message(int elevel)
{
	ErrorData *message = palloc0(sizeof(ErrorData));

	message->elevel = elevel;
	message->filename = __FILE__;
	message->lineno = __LINE__;
	message->funcname = __func__;
	return message;
}

/* Builds a change's message for ThrowErrorData(), in transaction memory. */
ErrorData *
pgd_messages_announcement(const PgdContract *contract,
						  const PgdDefinition *wanted, const PgdChange *change,
						  const char *action, bool accepted, bool breaking)
{
	char *hint = next_step(contract, wanted, change, accepted, breaking);
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ErrorData *message = new_message(
		change->class >= PGD_CLASS_NARROWING || change->refused ? WARNING
																: NOTICE);

	message->message = psprintf("%s change to Druid contract \"%s\": %s",
								pgd_class_names[change->class], contract->name,
								pgd_classify_describe(change));
	message->detail = pstrdup(action);
	message->hint = pstrdup(hint);
	MemoryContextSwitchTo(caller);
	return message;
}

/*
 * Builds the error for on_breaking => 'reject'.  Throw it only after our own
 * subtransaction has ended.
 */
ErrorData *
pgd_messages_rejection(const PgdContract *contract, const PgdDefinition *wanted,
					   const List *changes)
{
	ErrorData *error = new_message(ERROR);
	List *effects = NIL;

	foreach_ptr(PgdChange, change, changes)
		if (change->class == PGD_CLASS_BREAKING)
			effects = lappend(effects, (char *) change->effect);
	error->sqlerrcode = ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST;
	error->message =
		psprintf("Druid contract \"%s\" rejects a breaking change: %s",
				 contract->name, pgd_messages_breaking(changes));
	error->detail = psprintf("%s The transaction is rolled back.",
							 pgd_text_join(effects, " "));
	error->hint =
		wanted->problems
			? psprintf(
				  "%s Do that, and any druid_evolve, in the same transaction.",
				  pgd_messages_resolution(contract, wanted))
			: psprintf(
				  "To accept it and build \"%s\", run %s in the same transaction.",
				  next_datasource(contract, wanted),
				  pgd_messages_call("druid_evolve", contract));
	return error;
}

/* Builds the message that a contract's owner may no longer read its source. */
ErrorData *
pgd_messages_unreadable(const PgdContract *contract, const PgdShape *shape,
						int elevel)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ErrorData *message = new_message(elevel);

	message->sqlerrcode = ERRCODE_INSUFFICIENT_PRIVILEGE;
	message->message =
		psprintf("the owner of Druid contract \"%s\" may no longer read %s",
				 contract->name, pgd_shape_name(shape));
	message->detail =
		pstrdup("No rows are loaded or staged from it meanwhile.");
	message->hint = psprintf(
		"As a superuser or a member of both roles, hand the contract over with SELECT druid_alter(%s, owner => %s).",
		quote_literal_cstr(contract->name),
		quote_literal_cstr(
			quote_identifier(GetUserNameFromId(shape->owner, false))));
	MemoryContextSwitchTo(caller);
	return message;
}
