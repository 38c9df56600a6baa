/*
 * commit.c
 *		Judges a transaction's net change, just before it commits.
 *
 * This runs in the user's session.  It makes no network call and waits for no
 * lock of ours, and the only error that it lets out is on_breaking => 'reject'.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_user_mapping.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/text.h"
#include "pg/catalog.h"
#include "pg/facts.h"
#include "pg/queue.h"
#include "pg/version.h"
#include "run/advice.h"
#include "run/commit.h"
#include "run/journal.h"
#include "run/loss.h"
#include "run/settle.h"
#include "run/shared.h"
#include "run/shield.h"

/* The lock table is shared; beyond this many contracts, DDL only appends. */
#define MAX_LOCKED 32

/* Held by a prepared transaction that has queued a job. */
#define LOCK_PREPARED 0x6403

typedef struct Judging
{
	List *ids;
	int from;
	int to;
	ErrorData *rejection;
	List *messages; /* sent once it is sure that the changes stand */
} Judging;

/* The relation, domain or server of a constraint, rule or mapping. */
Oid
pgd_commit_parent(Oid catalog, Oid object)
{
	HeapTuple tuple;

	if (catalog == RewriteRelationId)
	{
		List *rules = pgd_facts_scan(RewriteRelationId, RewriteOidIndexId,
									 Anum_pg_rewrite_oid, object, NULL);

		return rules
				   ? ((Form_pg_rewrite) GETSTRUCT((HeapTuple) linitial(rules)))
						 ->ev_class
				   : InvalidOid;
	}
	tuple = SearchSysCacheCopy1(
		catalog == ConstraintRelationId ? CONSTROID : USERMAPPINGOID,
		ObjectIdGetDatum(object));
	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	if (catalog == UserMappingRelationId)
		return ((Form_pg_user_mapping) GETSTRUCT(tuple))->umserver;
	return ((Form_pg_constraint) GETSTRUCT(tuple))->conrelid |
		   ((Form_pg_constraint) GETSTRUCT(tuple))->contypid;
}

/* Another key under which a contract may be watching the event's object. */
static Oid
indirect_key(const PgdEvent *event)
{
	char *schema = NULL;
	char *name = "";

	if (event->catalog == ConstraintRelationId ||
		event->catalog == RewriteRelationId ||
		event->catalog == UserMappingRelationId)
		return pgd_commit_parent(event->catalog, event->key);
	if (event->catalog == NamespaceRelationId)
		schema = get_namespace_name(event->key);
	else if (event->catalog == RelationRelationId && event->attnum == 0)
	{
		name = get_rel_name(event->key);
		schema =
			name ? get_namespace_name(get_rel_namespace(event->key)) : NULL;
	}
	return schema ? pgd_catalog_name_key(schema, name) : InvalidOid;
}

static List *
sorted_unique(List *oids)
{
	list_sort(oids, list_oid_cmp);
	list_deduplicate_oid(oids);
	return oids;
}

static void
find_contracts(void *arg)
{
	Judging *judging = arg;
	List *keys = NIL;
	ListCell *cell;

	if (!pgd_sql_installed())
		return;
	each (PgdEvent, event, list_copy(pgd_journal_events()))
	{
		Oid other =
			event->kind == PGD_EVENT_TOUCHED ? indirect_key(event) : InvalidOid;

		if (event->kind <= PGD_EVENT_RETYPED)
			keys = lappend_oid(keys, event->key);
		else if (event->kind == PGD_EVENT_BROKE ||
				 event->kind == PGD_EVENT_LOST)
			judging->ids = lappend_oid(judging->ids, event->key);
		if (!OidIsValid(other))
			continue;
		keys = lappend_oid(keys, other);
		pgd_journal_alias(event, other);
	}
	keys = sorted_unique(keys);
	foreach (cell, keys)
	{
		int32 key = (int32) lfirst_oid(cell);

		each (PgdRow, row, pgd_sql_lookup("watch", &key, 0))
			judging->ids =
				lappend_oid(judging->ids, (Oid) pgd_row_int(row, "contract"));
	}
	judging->ids = sorted_unique(judging->ids);
}

static ErrorData *
judge_contract(int id, bool may_lock, List **messages)
{
	bool locked = may_lock && pgd_store_lock(id, false);
	PgdContract *contract = pgd_store_load(id);
	PgdAssessment *assessment;
	ErrorData *rejection;
	bool wake;

	if (contract == NULL || !contract->bound)
		return NULL;

	/* A mended server or mapping is a reason to try a failed job again now. */
	wake = contract->started &&
		   pgd_journal_about(id, list_make1_oid(contract->server));
	assessment = pgd_settle_assess(contract, NULL);
	rejection = pgd_settle_rejection(assessment);
	if (rejection)
		return rejection;
	if (contract->started && !assessment->readable &&
		contract->seen->shape->owner != assessment->wanted->shape->owner)
	{
		assessment->deferred = list_make1(pgd_advice_unreadable(
			contract, assessment->wanted->shape, WARNING));
		wake = true;
	}
	assessment->defer = true;
	pgd_settle(assessment, PGD_BY_DDL, locked);
	*messages = assessment->deferred;
	wake |= pgd_loss_report(contract, assessment->concerned);
	if (wake)
		pgd_settle_queue(contract, PGD_JOB_REFRESH, PGD_RECENT, false);
	return NULL;
}

static void
judge_contracts(void *arg)
{
	Judging *judging = arg;
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "pg_druid commit",
												  ALLOCSET_DEFAULT_SIZES);
	List *messages = NIL;

	/* The subtransaction's end puts this back. */
	XactReadOnly = false;

	/* A commit has no snapshot, and a catalog's TOAST values need one. */
	PushCopiedSnapshot(GetLatestSnapshot());
	for (int i = judging->from; i < judging->to && !judging->rejection; i++)
	{
		List *more = NIL;

		MemoryContextReset(scratch);
		MemoryContextSwitchTo(scratch);
		judging->rejection = judge_contract((int) list_nth_oid(judging->ids, i),
											i < MAX_LOCKED, &more);
		MemoryContextSwitchTo(caller);
		messages = list_concat(messages, more);
	}
	judging->messages = list_concat(judging->messages, messages);
	PopActiveSnapshot();
}

static bool
has_queued(void)
{
	each (PgdEvent, event, pgd_journal_events())
		if (event->kind == PGD_EVENT_QUEUED)
			return true;
	return false;
}

static LOCKTAG
prepared_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, 0,
					   LOCK_PREPARED);
	return tag;
}

void
pgd_commit_judge(bool preparing)
{
	LOCKTAG tag = prepared_tag();
	Judging judging = {0};

	if (pgd_journal_events() == NIL ||
		!OidIsValid(get_namespace_oid("druid", true)))
		return;
	CommandCounterIncrement();
	pgd_shield(find_contracts, &judging, true);

	/* One subtransaction serves all, unless one contract spoils it. */
	judging.to = list_length(judging.ids);
	if (judging.ids && !pgd_shield(judge_contracts, &judging, false))
		for (; judging.from < list_length(judging.ids); judging.from++)
		{
			judging.to = judging.from + 1;
			pgd_shield(judge_contracts, &judging, true);
		}
	if (judging.rejection)
		ThrowErrorData(judging.rejection);
	each (ErrorData, message, judging.messages)
		ThrowErrorData(message);
	if (judging.messages)
		pgd_version_check(WARNING);
	if (preparing && has_queued())
		LockAcquire(&tag, ShareLock, false, false);
}

/* After the commit, so that the worker finds the job. */
void
pgd_commit_wake(void)
{
	if (has_queued())
		pgd_shared_wake(MyDatabaseId, 0);
}

/* Has any prepared transaction queued a job?  Its lock outlasts a restart. */
bool
pgd_commit_prepared_waiting(void)
{
	LOCKTAG tag = prepared_tag();

	if (pgd_shared == NULL || RecoveryInProgress())
		return false;
	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ExclusiveLock, false);
	return false;
}
