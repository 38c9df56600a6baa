/*
 * launcher.c
 *		The one permanent process: it starts a worker when a database has work.
 *
 * An idle worker exits and records when it is due again, so that it holds no
 * connection needlessly.  When processes are short, the database that has
 * waited longest goes next.  The launcher is connected to no database.  It also
 * runs the check in lock_yield.c.
 */
#include "postgres.h"

#include <signal.h>

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "util/compat.h"
#include "worker/launcher.h"
#include "worker/lock_yield.h"
#include "worker/shmem.h"

/* The pause after a worker exits abnormally, or when no process is free. */
#define RETRY_MS 1000

#define NSLOTS ((int) lengthof(pgd_shmem->slots))

typedef struct Waiting
{
	PgdWorkerKey what;
	TimestampTz due;
} Waiting;

static List *waiting; /* in TopMemoryContext, as are the handles */
static BackgroundWorkerHandle *handles[2 * PGD_MAX_WORKERS];

static BackgroundWorker
make_worker(const char *type, const char *function)
{
	BackgroundWorker worker = {0};

	worker.bgw_flags =
		BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
	worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	strlcpy(worker.bgw_library_name, "pg_druid", BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	strlcpy(worker.bgw_name, type, BGW_MAXLEN);
	strlcpy(worker.bgw_type, type, BGW_MAXLEN);
	return worker;
}

void
pgd_launcher_register(void)
{
	BackgroundWorker launcher =
		make_worker("pg_druid launcher", "pgd_launcher_main");

	launcher.bgw_restart_time = 1;
	RegisterBackgroundWorker(&launcher);
}

static bool
is_same(PgdWorkerKey a, PgdWorkerKey b)
{
	return a.database == b.database && a.job == b.job;
}

/* Queues a process to start when due, unless it is queued for earlier. */
static void
schedule(PgdWorkerKey what, TimestampTz due)
{
	MemoryContext cycle;
	Waiting *entry;

	foreach_ptr(Waiting, known, waiting)
		if (is_same(known->what, what))
		{
			known->due = Min(known->due, due);
			return;
		}
	if (due == PGD_NEVER)
		return;
	cycle = MemoryContextSwitchTo(TopMemoryContext);
	entry = palloc(sizeof(Waiting));
	*entry = (Waiting){what, due};
	waiting = lappend(waiting, entry);
	MemoryContextSwitchTo(cycle);
}

/* The databases that can be connected to. */
static List *
list_databases(void)
{
	MemoryContext cycle = CurrentMemoryContext;
	List *databases = NIL;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	MemoryContextSwitchTo(cycle);
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		/* A limit below -1 marks one whose DROP was interrupted. */
		if (database->datallowconn && database->datconnlimit >= -1)
			databases = lappend_oid(databases, database->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(cycle);
	return databases;
}

/* Frees the slots of processes that have exited, and schedules what follows. */
static void
reap(TimestampTz now)
{
	for (int i = 0; i < NSLOTS; i++)
	{
		PgdSlot slot;
		pid_t pid;

		if (!handles[i] ||
			GetBackgroundWorkerPid(handles[i], &pid) != BGWH_STOPPED)
			continue;
		pfree(handles[i]);
		handles[i] = NULL;
		LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
		slot = pgd_shmem->slots[i];
		pgd_shmem->slots[i] = (PgdSlot){0};
		LWLockRelease(pgd_shmem->lock);

		if (slot.due == 0)
			schedule(slot.what, TimestampTzPlusMilliseconds(now, RETRY_MS));
		else if (slot.what.job)
			pgd_shmem_wake(slot.what.database, 0);
		else
			schedule(slot.what, slot.woken ? now : Max(slot.due, now));
	}
}

static void
take_requests(TimestampTz now)
{
	PgdWorkerKey requests[lengthof(pgd_shmem->requests)];
	ListCell *cell;
	bool everywhere;
	int count;

	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	count = pgd_shmem->nrequests;
	everywhere = pgd_shmem->overflow;
	memcpy(requests, pgd_shmem->requests, sizeof(requests));
	pgd_shmem->nrequests = 0;
	pgd_shmem->overflow = false;
	LWLockRelease(pgd_shmem->lock);

	for (int i = 0; i < count; i++)
		schedule(requests[i], now);
	if (everywhere)
	{
		List *databases = list_databases();

		foreach(cell, databases)
			schedule((PgdWorkerKey){lfirst_oid(cell)}, now);
	}
}

typedef enum Outcome
{
	STARTED,
	EVICTED,
	AT_LIMIT,
	NO_PROCESS
} Outcome;

/*
 * Starts or wakes a process.  Only the launcher fills and frees slots, so it
 * may read their keys without the lock.
 */
static Outcome
start(PgdWorkerKey what)
{
	BackgroundWorker worker = make_worker(
		what.job ? "pg_druid scanner" : "pg_druid worker", "pgd_worker_main");
	MemoryContext cycle;
	int running = 0;
	int free = 0;
	bool evicted;
	bool started;

	for (int i = NSLOTS - 1; i >= 0; i--)
	{
		if (handles[i] == NULL)
			free = i;
		else if (is_same(pgd_shmem->slots[i].what, what))
		{
			pgd_shmem_wake(what.database, what.job);
			return STARTED;
		}
		else
			running += (pgd_shmem->slots[i].what.job != 0) == (what.job != 0);
	}
	if (running >= pgd_guc_max_workers)
		return AT_LIMIT;

	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	evicted = pgd_shmem_evicted(what.database);
	if (!evicted)
		pgd_shmem->slots[free] = (PgdSlot){what};
	LWLockRelease(pgd_shmem->lock);
	if (evicted)
		return EVICTED;

	worker.bgw_main_arg = Int32GetDatum(free);
	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, &MyProcPid, sizeof(MyProcPid));
	cycle = MemoryContextSwitchTo(TopMemoryContext);
	started = RegisterDynamicBackgroundWorker(&worker, &handles[free]);
	MemoryContextSwitchTo(cycle);
	if (started)
		return STARTED;

	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	pgd_shmem->slots[free] = (PgdSlot){0};
	LWLockRelease(pgd_shmem->lock);
	return NO_PROCESS;
}

static void
ask_to_exit(bool leave)
{
	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	for (int i = 0; i < NSLOTS; i++)
	{
		PgdSlot *slot = &pgd_shmem->slots[i];

		if (leave && !slot->leave && slot->latch)
			SetLatch(slot->latch);
		slot->leave = leave;
	}
	LWLockRelease(pgd_shmem->lock);
}

static int
compare_waiting(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((Waiting *) lfirst(a))->due,
								  ((Waiting *) lfirst(b))->due);
}

/* Starts what is due, and returns when to look again. */
static TimestampTz
start_due(TimestampTz now)
{
	static bool warned;
	TimestampTz next = PGD_NEVER;
	List *databases = NIL;
	bool crowded = false;
	ListCell *cell;

	list_sort(waiting, compare_waiting);
	foreach(cell, waiting)
	{
		Waiting *entry = lfirst(cell);
		Outcome outcome = STARTED;

		if (entry->due > now)
		{
			next = Min(next, entry->due);
			break;
		}
		if (databases == NIL)
			databases = list_databases();
		if (list_member_oid(databases, entry->what.database))
			outcome = start(entry->what);

		crowded |=
			outcome == NO_PROCESS || (outcome == AT_LIMIT && !entry->what.job);
		if (outcome == NO_PROCESS)
		{
			if (!warned)
				ereport(
					LOG,
					(errmsg("pg_druid is waiting for a background worker slot"),
					 errhint("Consider raising max_worker_processes.")));
			warned = true;
			next = TimestampTzPlusMilliseconds(now, RETRY_MS);
			break;
		}
		if (outcome == STARTED)
		{
			waiting = foreach_delete_current(waiting, cell);
			pfree(entry);
		}
	}
	ask_to_exit(crowded);
	return next;
}

/* The next launcher starts afresh, so no worker may outlive this one. */
static void
on_exit_stop_workers(int code, Datum arg)
{
	for (int i = 0; i < NSLOTS; i++)
		if (handles[i])
			TerminateBackgroundWorker(handles[i]);
	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	pgd_shmem->launcher = NULL;
	pgd_shmem->launcher_pid = 0;
	pgd_shmem->is_refresh = false;
	memset(pgd_shmem->slots, 0, sizeof(pgd_shmem->slots));
	LWLockRelease(pgd_shmem->lock);
}

void
pgd_launcher_main(Datum arg)
{
	MemoryContext cycle = AllocSetContextCreate(
		TopMemoryContext, "pg_druid launcher", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);

	before_shmem_exit(on_exit_stop_workers, 0);
	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	pgd_shmem->launcher = MyLatch;
	pgd_shmem->launcher_pid = MyProcPid;
	pgd_shmem->overflow = true;
	LWLockRelease(pgd_shmem->lock);

	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();
		bool was_on = pgd_guc_worker;
		TimestampTz next;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(cycle);
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
			pgd_shmem->overflow |= pgd_guc_worker && !was_on;
			LWLockRelease(pgd_shmem->lock);
		}
		reap(now);
		take_requests(now);
		next = start_due(now);
		if (pgd_lock_yield_check())
			next =
				Min(next, TimestampTzPlusMilliseconds(now, PGD_LOCK_YIELD_MS));
		MemoryContextReset(cycle);
		WaitLatch(MyLatch,
				  WL_LATCH_SET | WL_EXIT_ON_PM_DEATH |
					  (next == PGD_NEVER ? 0 : WL_TIMEOUT),
				  pgd_shmem_ms_until(next), PG_WAIT_EXTENSION);
	}
}
