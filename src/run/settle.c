/*
 * settle.c
 *		Brings a contract's record up to date with its source.
 *
 * A commit, druid_alter, druid_evolve and the worker all do the same: compare,
 * record what is new, accept what may be accepted, and queue a job.  They
 * differ only in who may accept a breaking change, and in who is told.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/mapping.h"
#include "pg/binding.h"
#include "pg/catalog.h"
#include "pg/publication.h"
#include "pg/source.h"
#include "run/advice.h"
#include "run/settle.h"

static bool
is_policy(const PgdAssessment *assessment, const char *policy)
{
	return pgd_json_is(assessment->wanted->settings, "on_breaking", policy);
}

/* A second rewrite of a column reads like the first, and is still news. */
static bool
rewritten_again(const PgdAssessment *assessment, const PgdChange *change)
{
	const PgdShape *shape = assessment->wanted->shape;
	PgdColumn *now = pgd_shape_column(shape, change->column);
	PgdColumn *last = now ? pgd_shape_counterpart(
								shape, now, assessment->contract->seen->shape)
						  : NULL;

	if (change->class != PGD_CLASS_BREAKING)
		return false;
	if (change->column == NULL)
		return !shape->missing &&
			   shape->rewrites > assessment->contract->seen->shape->rewrites;
	return last && now->rewrites > last->rewrites;
}

/* Classifies again, after a change to the assessment's wanted definition. */
void
pgd_settle_reassess(PgdAssessment *assessment)
{
	const PgdContract *contract = assessment->contract;
	List *known = contract->pending_rows
					  ? pgd_classify(contract->accepted, contract->seen)
					  : NIL;

	assessment->drift = pgd_classify(contract->accepted, assessment->wanted);
	assessment->breaking =
		pgd_classify_worst(assessment->drift) == PGD_CLASS_BREAKING;
	assessment->mended = !assessment->breaking &&
						 pgd_classify_worst(known) == PGD_CLASS_BREAKING;
	assessment->news = NIL;
	each (PgdChange, change, assessment->drift)
		if (!pgd_classify_find(known, change) ||
			rewritten_again(assessment, change))
			assessment->news = lappend(assessment->news, change);
}

/*
 * Anyone may alter what they own.  Only those who answer for the source or the
 * contract, or to the contract's owner, hear of it and can be refused.
 */
static bool
is_concerned(const PgdContract *contract, const PgdShape *shape, Oid role)
{
	return has_privs_of_role(role, contract->owner) ||
		   has_privs_of_role(role, shape->owner) ||
		   has_privs_of_role(contract->owner, role);
}

/* A default that is dropped again may leave no trace in the catalog. */
static void
mark_filled(const PgdContract *contract, PgdShape *shape, int attnum)
{
	each (PgdColumn, column, shape->columns)
		if (column->attnum == attnum &&
			!pgd_shape_counterpart(shape, column, contract->accepted->shape))
			column->filled = true;
}

/* Reads the catalog, unless given the source's shape.  Writes nothing. */
PgdAssessment *
pgd_settle_assess(PgdContract *contract, PgdShape *source)
{
	PgdAssessment *assessment = palloc0(sizeof(PgdAssessment));
	const PgdDefinition *seen = contract->seen;
	List *retypes = NIL;
	PgdGuard guard;

	pgd_sql_become(pgd_sql_owner(), &guard);
	if (source == NULL)
		source =
			pgd_catalog_current(seen->shape, contract->owner,
								pgd_json_text(seen->settings, "time_column"));
	pgd_sql_return(&guard);

	pgd_publication_read(source, seen->settings);
	assessment->contract = contract;
	assessment->wanted = pgd_lineage_follow(contract->accepted, seen, source);
	assessment->readable = pgd_source_is_readable(source, contract->owner);
	assessment->concerned = is_concerned(contract, source, GetUserId());
	assessment->events = pgd_journal_about(
		contract->id, list_union_oid(seen->shape->watched, source->watched));
	each (PgdEvent, event, assessment->events)
	{
		if (event->kind == PGD_EVENT_RETYPED)
			retypes = lappend(retypes, event->detail);
		if (event->deed == PGD_DEED_DEFAULT && event->key == source->oid)
			mark_filled(contract, source, event->attnum);
		assessment->concerned |=
			is_concerned(contract, source, event->statement->role);
	}
	pgd_lineage_apply(contract->accepted, seen, assessment->wanted, retypes);
	pgd_settle_reassess(assessment);
	return assessment;
}

/* The revision that accepting the drift makes.  There must be no problems. */
PgdDefinition *
pgd_settle_revision(const PgdAssessment *assessment)
{
	return pgd_lineage_accept(assessment->contract->accepted,
							  assessment->wanted, assessment->drift != NIL,
							  assessment->breaking
								  ? pgd_store_next_version(assessment->contract)
								  : 0);
}

/* To be called, with the source locked, before any row is read for a contract. */
void
pgd_settle_require_readable(const PgdAssessment *assessment)
{
	if (!assessment->readable)
		ThrowErrorData(pgd_advice_unreadable(assessment->contract,
											 assessment->wanted->shape, ERROR));
}

/* What keeps the drift from being accepted, or NULL. */
PgdProblem *
pgd_settle_obstacle(const PgdAssessment *assessment)
{
	const PgdContract *contract = assessment->contract;

	if (assessment->wanted->problems)
		return linitial(assessment->wanted->problems);
	if (!assessment->breaking)
		return NULL;
	return pgd_store_claim(
		contract, pgd_lineage_datasource(contract->accepted, assessment->wanted,
										 pgd_store_next_version(contract)));
}

/* The error with which this transaction must fail, or NULL. */
ErrorData *
pgd_settle_rejection(const PgdAssessment *assessment)
{
	if (!assessment->breaking || !is_policy(assessment, "reject") ||
		!assessment->concerned)
		return NULL;
	if (pgd_classify_worst(assessment->news) < PGD_CLASS_BREAKING &&
		!pgd_journal_last(PGD_EVENT_BROKE, assessment->contract->id))
		return NULL;
	return pgd_advice_rejection(assessment->contract, assessment->wanted,
								assessment->drift);
}

/* The job runs once this transaction commits. */
int64
pgd_settle_queue(const PgdContract *contract, PgdJobKind kind, PgdRange range,
				 bool mirror)
{
	pgd_journal_mark(PGD_EVENT_QUEUED, contract->id);
	return pgd_queue_add(contract, kind, range, mirror);
}

/* What can have made each kind of change. */
static const int causes[PGD_CHANGE_KINDS] = {
	[PGD_CHANGE_ADDED] = PGD_DEED_CREATE,
	[PGD_CHANGE_NAME_REUSED] = PGD_DEED_CREATE | PGD_DEED_RENAME,
	[PGD_CHANGE_REPLACED] = PGD_DEED_CREATE | PGD_DEED_RENAME,
	[PGD_CHANGE_SOURCE_REPLACED] = PGD_DEED_CREATE | PGD_DEED_RENAME,
	[PGD_CHANGE_DROPPED] = PGD_DEED_DROP,
	[PGD_CHANGE_SOURCE_DROPPED] = PGD_DEED_DROP,
	[PGD_CHANGE_RENAMED] = PGD_DEED_RENAME,
	[PGD_CHANGE_SOURCE_RENAMED] = PGD_DEED_RENAME,
	[PGD_CHANGE_RETYPED] = PGD_DEED_RETYPE,
	[PGD_CHANGE_LABEL_REMOVED] = PGD_DEED_RETYPE,
	[PGD_CHANGE_VALUES_REWRITTEN] = PGD_DEED_RETYPE | PGD_DEED_REDEFINE,
	[PGD_CHANGE_TYPE_EXTENDED] = PGD_DEED_REDEFINE,
	[PGD_CHANGE_CHECK_ADDED] = PGD_DEED_CONSTRAIN,
	[PGD_CHANGE_CHECK_CHANGED] = PGD_DEED_CONSTRAIN,
};

/*
 * The statement to credit with a change: the last of those that fit it best, by
 * their deed first and their column second.
 */
static const PgdStatement *
cause_of(const PgdAssessment *assessment, const PgdChange *change)
{
	const PgdStatement *cause = NULL;
	int deeds = causes[change->kind];
	int best = 0;

	each (PgdEvent, event, assessment->events)
	{
		bool on_column =
			event->key == assessment->wanted->shape->oid && event->attnum != 0;
		int fit = 1 + on_column + (event->deed & deeds ? 2 : 0);

		if (on_column && event->attnum != change->attnum)
			fit = 0;
		if (fit >= best)
			cause = event->statement;
		best = Max(best, fit);
	}
	return best <= 1 && assessment->call ? assessment->call : cause;
}

static void
record(PgdAssessment *assessment, const PgdChange *change, PgdSettler by)
{
	const PgdContract *contract = assessment->contract;
	const PgdStatement *cause = cause_of(assessment, change);
	char *action = pgd_advice_action(contract, assessment->wanted, change,
									 by == PGD_BY_EVOLVE);
	ErrorData *message;

	pgd_store_change(contract, change, action,
					 cause ? GetUserNameFromId(cause->role, true) : NULL,
					 cause && assessment->readable ? cause->text : NULL);
	if (by == PGD_BY_WORKER || !assessment->concerned)
		return;
	message =
		pgd_advice_announcement(contract, assessment->wanted, change, action,
								by == PGD_BY_EVOLVE, assessment->breaking);
	if (assessment->defer)
		assessment->deferred = lappend(assessment->deferred, message);
	else
		ThrowErrorData(message);
}

static bool
fills_history(const List *changes)
{
	each (PgdChange, change, changes)
		if (change->fills)
			return true;
	return false;
}

/*
 * With PGD_BY_EVOLVE the caller has found no obstacle, and queues the job. Only
 * DDL may come without the contract's lock.
 */
void
pgd_settle(PgdAssessment *assessment, PgdSettler by, bool locked)
{
	static const PgdChange undone = {
		PGD_CLASS_COMPATIBLE, .kind = PGD_CHANGE_BREAK_UNDONE,
		.effect = "Loading goes on where it stopped."};
	PgdContract *contract = assessment->contract;
	bool breaking = assessment->breaking;
	bool was_held = contract->held;

	/* What is wrong with the rows themselves is never versioned unattended. */
	bool unattended =
		breaking && contract->started && is_policy(assessment, "version") &&
		!assessment->wanted->problems && !assessment->wanted->anomalies &&
		(by != PGD_BY_WORKER || !pgd_settle_obstacle(assessment));
	bool accept =
		by == PGD_BY_EVOLVE || (by == PGD_BY_WORKER && unattended) ||
		(locked && !breaking && (contract->started || !assessment->drift));

	each (PgdChange, change, assessment->news)
		record(assessment, change, by);
	if (assessment->mended)
		record(assessment, &undone, by);
	pgd_journal_mark(PGD_EVENT_SETTLED, contract->id);
	if (pgd_classify_worst(assessment->news) == PGD_CLASS_BREAKING && !accept)
		pgd_journal_mark(PGD_EVENT_BROKE, contract->id);

	if (locked)
		pgd_binding_rename(contract);
	if (accept)
		pgd_store_accept(contract, pgd_settle_revision(assessment));
	else
		pgd_store_pend(contract, assessment->wanted, breaking && !unattended,
					   locked);

	if (!contract->started || by == PGD_BY_EVOLVE)
		return;
	if (assessment->mended ||
		(accept && (breaking || was_held || fills_history(assessment->drift))))
		pgd_settle_queue(contract, PGD_JOB_CHANGE, PGD_ALL_TIME, false);
	else if (assessment->news || was_held != contract->held ||
			 (accept && assessment->drift))
		pgd_settle_queue(contract,
						 contract->held ? PGD_JOB_REFRESH : PGD_JOB_CHANGE,
						 PGD_RECENT, false);
}
