/*
 * drift.c
 *		Brings a contract's record up to date with its source.
 *
 * A commit, druid_alter, druid_evolve and the worker all do the same: compare,
 * record what is new, accept what may be accepted, and queue a job.  They
 * differ only in who may accept a breaking change, and in who is told.
 */
#include "postgres.h"

#include "catalog/binding.h"
#include "catalog/change.h"
#include "catalog/datasource.h"
#include "catalog/extension.h"
#include "ddl/drift.h"
#include "ddl/messages.h"
#include "model/input.h"
#include "model/revision.h"
#include "source/read_shape.h"
#include "source/scan.h"
#include "util/compat.h"
#include "util/user.h"

/* True if a change is a further rewrite, which compares equal to the first. */
static bool
rewritten_again(const PgdDrift *drift, const PgdChange *change)
{
	const PgdShape *shape = drift->wanted->shape;
	PgdColumn *now = pgd_shape_column(shape, change->column);
	PgdColumn *last =
		now ? pgd_shape_counterpart(shape, now, drift->contract->seen->shape)
			: NULL;

	if (change->class != PGD_CLASS_BREAKING)
		return false;
	if (change->column == NULL)
		return !shape->missing &&
			   shape->rewrites > drift->contract->seen->shape->rewrites;
	return last && now->rewrites > last->rewrites;
}

/* Classifies the drift.  Call it again after changing drift->wanted. */
void
pgd_drift_classify(PgdDrift *drift)
{
	const PgdContract *contract = drift->contract;
	List *known = contract->pending_rows
					  ? pgd_classify(contract->accepted, contract->seen)
					  : NIL;

	drift->changes = pgd_classify(contract->accepted, drift->wanted);
	drift->breaking = pgd_classify_worst(drift->changes) == PGD_CLASS_BREAKING;
	drift->break_undone =
		!drift->breaking && pgd_classify_worst(known) == PGD_CLASS_BREAKING;
	drift->news = NIL;
	foreach_ptr(PgdChange, change, drift->changes)
		if (!pgd_classify_find(known, change) || rewritten_again(drift, change))
			drift->news = lappend(drift->news, change);
}

/*
 * True if role is told of drift, and can be refused.  Anyone may alter what
 * they own, so it must have the rights of the source's or the contract's owner,
 * or be a role whose rights the contract's owner has.
 */
static bool
is_concerned(const PgdContract *contract, const PgdShape *shape, Oid role)
{
	return has_privs_of_role(role, contract->owner) ||
		   has_privs_of_role(role, shape->owner) ||
		   has_privs_of_role(contract->owner, role);
}

/* Marks a new column as filled: a default dropped later may leave no trace. */
static void
mark_filled(const PgdContract *contract, PgdShape *shape, int attnum)
{
	foreach_ptr(PgdColumn, column, shape->columns)
		if (column->attnum == attnum &&
			!pgd_shape_counterpart(shape, column, contract->accepted->shape))
			column->filled = true;
}

/*
 * Computes the drift, writing nothing.  If source is NULL, reads the catalog.
 */
PgdDrift *
pgd_drift_read(PgdContract *contract, PgdShape *source)
{
	PgdDrift *drift = palloc0(sizeof(PgdDrift));
	const PgdDefinition *seen = contract->seen;
	List *retypes = NIL;
	PgdSavedUser saved;

	pgd_user_switch(pgd_extension_owner(), &saved);
	if (source == NULL)
		source = pgd_read_current_shape(seen->shape, contract->owner,
										seen->settings->time_column);
	pgd_user_restore(&saved);

	if (seen->settings->input->read_shape)
		seen->settings->input->read_shape(source);
	drift->contract = contract;
	drift->wanted = pgd_revision_follow(contract->accepted, seen, source);
	drift->readable = pgd_scan_is_allowed(source, contract->owner);
	drift->concerned = is_concerned(contract, source, GetUserId());
	drift->events = pgd_events_about(
		contract->id, list_union_oid(seen->shape->watched, source->watched));
	foreach_ptr(PgdEvent, event, drift->events)
	{
		if (event->kind == PGD_EVENT_RETYPED)
			retypes = lappend(retypes, event->detail);
		if (event->action == PGD_DDL_DEFAULT && event->key == source->oid)
			mark_filled(contract, source, event->attnum);
		drift->concerned |=
			is_concerned(contract, source, event->statement->role);
	}
	pgd_revision_apply(contract->accepted, seen, drift->wanted, retypes);
	pgd_drift_classify(drift);
	return drift;
}

/* Returns the revision that accepting would make.  Requires no problems. */
PgdDefinition *
pgd_drift_revision(const PgdDrift *drift)
{
	return pgd_revision_accept(
		drift->contract->accepted, drift->wanted, drift->changes != NIL,
		drift->breaking ? pgd_contract_next_version(drift->contract) : 0);
}

/*
 * Raises an error unless the contract's owner may read the source.  Call it
 * with the source locked, before reading any row.
 */
void
pgd_drift_require_readable(const PgdDrift *drift)
{
	if (!drift->readable)
		ThrowErrorData(pgd_messages_unreadable(drift->contract,
											   drift->wanted->shape, ERROR));
}

/* Returns the problem that prevents accepting the drift, or NULL. */
PgdProblem *
pgd_drift_obstacle(const PgdDrift *drift)
{
	const PgdContract *contract = drift->contract;

	if (drift->wanted->problems)
		return linitial(drift->wanted->problems);
	if (!drift->breaking)
		return NULL;
	return pgd_datasource_claim(
		contract, pgd_revision_datasource(contract->accepted, drift->wanted,
										  pgd_contract_next_version(contract)));
}

/* Returns the error with which this transaction must fail, or NULL. */
ErrorData *
pgd_drift_rejection(const PgdDrift *drift)
{
	if (!drift->breaking ||
		drift->wanted->settings->on_breaking != PGD_ON_BREAKING_REJECT ||
		!drift->concerned)
		return NULL;
	if (pgd_classify_worst(drift->news) < PGD_CLASS_BREAKING &&
		!pgd_events_last(PGD_EVENT_BROKE, drift->contract->id))
		return NULL;
	return pgd_messages_rejection(drift->contract, drift->wanted,
								  drift->changes);
}

/*
 * Queues a job, which runs once this transaction commits, and returns its id.
 */
int64
pgd_drift_queue_job(const PgdContract *contract, PgdJobKind kind,
					PgdRange range, bool mirror)
{
	pgd_events_mark(PGD_EVENT_QUEUED, contract->id);
	return pgd_job_add(contract, kind, range, mirror);
}

/* The DDL actions that can cause each kind of change. */
static const int causes[PGD_CHANGE_KINDS] = {
	[PGD_CHANGE_ADDED] = PGD_DDL_CREATE,
	[PGD_CHANGE_NAME_REUSED] = PGD_DDL_CREATE | PGD_DDL_RENAME,
	[PGD_CHANGE_REPLACED] = PGD_DDL_CREATE | PGD_DDL_RENAME,
	[PGD_CHANGE_SOURCE_REPLACED] = PGD_DDL_CREATE | PGD_DDL_RENAME,
	[PGD_CHANGE_DROPPED] = PGD_DDL_DROP,
	[PGD_CHANGE_SOURCE_DROPPED] = PGD_DDL_DROP,
	[PGD_CHANGE_RENAMED] = PGD_DDL_RENAME,
	[PGD_CHANGE_SOURCE_RENAMED] = PGD_DDL_RENAME,
	[PGD_CHANGE_BASE_RENAMED] = PGD_DDL_RENAME,
	[PGD_CHANGE_RETYPED] = PGD_DDL_RETYPE,
	[PGD_CHANGE_LABEL_REMOVED] = PGD_DDL_RETYPE,
	[PGD_CHANGE_VALUES_REWRITTEN] = PGD_DDL_RETYPE | PGD_DDL_REDEFINE,
	[PGD_CHANGE_TYPE_EXTENDED] = PGD_DDL_REDEFINE,
	[PGD_CHANGE_CHECK_ADDED] = PGD_DDL_CONSTRAIN,
	[PGD_CHANGE_CHECK_CHANGED] = PGD_DDL_CONSTRAIN,
};

/*
 * Returns the statement that most likely caused a change: the last of those
 * that match it best, by action first and by column second.
 */
static const PgdStatement *
find_cause(const PgdDrift *drift, const PgdChange *change)
{
	const PgdStatement *cause = NULL;
	int actions = causes[change->kind];
	int best = 0;

	foreach_ptr(PgdEvent, event, drift->events)
	{
		bool on_column =
			event->key == drift->wanted->shape->oid && event->attnum != 0;
		int fit = 1 + on_column + (event->action & actions ? 2 : 0);

		if (on_column && event->attnum != change->attnum)
			fit = 0;
		if (fit >= best)
			cause = event->statement;
		best = Max(best, fit);
	}
	return best <= 1 && drift->call ? drift->call : cause;
}

static void
record_change(PgdDrift *drift, const PgdChange *change, PgdDriftCaller by)
{
	const PgdContract *contract = drift->contract;
	const PgdStatement *cause = find_cause(drift, change);
	char *action = pgd_messages_action(contract, drift->wanted, change,
									   by == PGD_BY_EVOLVE);
	ErrorData *message;

	pgd_change_add(contract, change, action,
				   cause ? GetUserNameFromId(cause->role, true) : NULL,
				   cause && drift->readable ? cause->text : NULL);
	if (by == PGD_BY_WORKER || !drift->concerned)
		return;
	message = pgd_messages_announcement(contract, drift->wanted, change, action,
										by == PGD_BY_EVOLVE, drift->breaking);
	if (drift->defer)
		drift->deferred = lappend(drift->deferred, message);
	else
		ThrowErrorData(message);
}

static bool
fills_history(const List *changes)
{
	foreach_ptr(PgdChange, change, changes)
		if (change->fills)
			return true;
	return false;
}

/*
 * Records new changes, accepts what the caller may accept, and queues any job.
 * With PGD_BY_EVOLVE the caller has checked pgd_drift_obstacle(), and queues
 * the job itself.  Only DDL may call this without the contract's lock.
 */
void
pgd_drift_record(PgdDrift *drift, PgdDriftCaller by, bool locked)
{
	static const PgdChange undone = {
		PGD_CLASS_COMPATIBLE, .kind = PGD_CHANGE_BREAK_UNDONE,
		.effect = "Loading goes on where it stopped."};
	PgdContract *contract = drift->contract;
	bool breaking = drift->breaking;
	bool was_quarantined = contract->quarantined;
	bool automatic = breaking &&
					 pgd_messages_auto_versions(contract, drift->wanted) &&
					 (by != PGD_BY_WORKER || !pgd_drift_obstacle(drift));
	bool accept =
		by == PGD_BY_EVOLVE || (by == PGD_BY_WORKER && automatic) ||
		(locked && !breaking && (contract->started || !drift->changes));

	foreach_ptr(PgdChange, change, drift->news)
		record_change(drift, change, by);
	if (drift->break_undone)
		record_change(drift, &undone, by);
	pgd_events_mark(PGD_EVENT_RECORDED, contract->id);
	if (pgd_classify_worst(drift->news) == PGD_CLASS_BREAKING && !accept)
		pgd_events_mark(PGD_EVENT_BROKE, contract->id);

	if (locked)
		pgd_binding_rename(contract);
	if (accept)
		pgd_contract_accept(contract, pgd_drift_revision(drift));
	else
		pgd_contract_add_pending(contract, drift->wanted,
								 breaking && !automatic, locked);

	if (!contract->started || by == PGD_BY_EVOLVE)
		return;
	if (drift->break_undone || (accept && (breaking || was_quarantined ||
										   fills_history(drift->changes))))
		pgd_drift_queue_job(contract, PGD_JOB_CHANGE, PGD_ALL_TIME, false);
	else if (drift->news || was_quarantined != contract->quarantined ||
			 (accept && drift->changes))
		pgd_drift_queue_job(
			contract, contract->quarantined ? PGD_JOB_REFRESH : PGD_JOB_CHANGE,
			PGD_DUE, false);
}
