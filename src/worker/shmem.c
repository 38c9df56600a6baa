/*
 * shmem.c
 *		Shared memory, through which sessions wake the launcher and workers.
 *
 * Nothing here is durable or has to be.  The work is in each database's tables,
 * and after a restart the launcher visits them all.
 */
#include "postgres.h"

#include <signal.h>

#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "util/compat.h"
#include "worker/shmem.h"

PgdShmem *pgd_shmem;

static void (*next_request_hook)(void);
static shmem_startup_hook_type next_startup_hook;

static void
request(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(PgdShmem));
	RequestNamedLWLockTranche("pg_druid", 1);
}

static void
start_up(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	pgd_shmem = ShmemInitStruct("pg_druid", sizeof(PgdShmem), &found);
	if (!found)
	{
		memset(pgd_shmem, 0, sizeof(PgdShmem));
		pgd_shmem->lock = &GetNamedLWLockTranche("pg_druid")->lock;
		SpinLockInit(&pgd_shmem->logins_lock);
	}
	LWLockRelease(AddinShmemInitLock);
}

void
pgd_shmem_install(void)
{
	pgd_on_shmem_request(next_request_hook, request);
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = start_up;
}

/* Raises an error unless the library is preloaded. */
void
pgd_shmem_require(void)
{
	if (pgd_shmem == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("pg_druid is not in shared_preload_libraries, so no worker "
					"can send anything to Druid"),
			 errhint(
				 "Add pg_druid to shared_preload_libraries in postgresql.conf "
				 "and restart. In a database that only tests migrations, SET "
				 "pg_druid.worker = off instead.")));
}

/* The slot of a database's worker or a job's scanner, or NULL.  Needs the lock. */
PgdSlot *
pgd_shmem_slot(Oid database, int64 job)
{
	for (size_t i = 0; i < lengthof(pgd_shmem->slots); i++)
		if (pgd_shmem->slots[i].what.database == database &&
			pgd_shmem->slots[i].what.job == job)
			return &pgd_shmem->slots[i];
	return NULL;
}

/* Asks for a database's worker, or a job's scanner.  Never fails or waits. */
void
pgd_shmem_wake(Oid database, int64 job)
{
	PgdSlot *slot;
	Latch *latch;

	if (pgd_shmem == NULL)
		return;
	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	slot = pgd_shmem_slot(database, job);
	latch = slot ? slot->latch : pgd_shmem->launcher;
	if (slot)
		slot->woken = true;
	else if (pgd_shmem->nrequests < (int) lengthof(pgd_shmem->requests))
		pgd_shmem->requests[pgd_shmem->nrequests++] =
			(PgdWorkerKey){database, job};
	else
		pgd_shmem->overflow = true;
	LWLockRelease(pgd_shmem->lock);
	if (latch)
		SetLatch(latch);
}

/*
 * Asks this database's worker to refresh a contract, from a session that cannot commit a
 * job.  The request may be lost, so repeat it until the job shows.
 */
void
pgd_shmem_ask_refresh(int contract)
{
	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	pgd_shmem
		->refreshes[pgd_shmem->nrefreshes++ % lengthof(pgd_shmem->refreshes)] =
		(PgdRefresh){MyDatabaseId, contract};
	LWLockRelease(pgd_shmem->lock);
	pgd_shmem_wake(MyDatabaseId, 0);
}

/* Removes those requests for this database, and returns their contracts' ids. */
List *
pgd_shmem_take_refreshes(void)
{
	List *contracts = NIL;

	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	for (size_t i = 0; i < lengthof(pgd_shmem->refreshes); i++)
		if (pgd_shmem->refreshes[i].database == MyDatabaseId)
		{
			contracts = list_append_unique_int(
				contracts, pgd_shmem->refreshes[i].contract);
			pgd_shmem->refreshes[i].database = InvalidOid;
		}
	LWLockRelease(pgd_shmem->lock);
	return contracts;
}

/* The jobs that have a scanner, as a List of int64 pointers. */
List *
pgd_shmem_scans(Oid database)
{
	int64 *jobs = palloc(lengthof(pgd_shmem->slots) * sizeof(int64));
	List *scans = NIL;

	LWLockAcquire(pgd_shmem->lock, LW_SHARED);
	for (size_t i = 0; i < lengthof(pgd_shmem->slots); i++)
	{
		jobs[i] = pgd_shmem->slots[i].what.job;
		if (jobs[i] && pgd_shmem->slots[i].what.database == database)
			scans = lappend(scans, &jobs[i]);
	}
	LWLockRelease(pgd_shmem->lock);
	return scans;
}

/* Is a database's worker (job 0), or a job's scanner, running? */
bool
pgd_shmem_has_process(Oid database, int64 job)
{
	bool found;

	LWLockAcquire(pgd_shmem->lock, LW_SHARED);
	found = pgd_shmem_slot(database, job) != NULL;
	LWLockRelease(pgd_shmem->lock);
	return found;
}

/* A timeout for a wait, which must fit an int; -1 for PGD_NEVER. */
long
pgd_shmem_ms_until(TimestampTz time)
{
	long ms;

	if (time == PGD_NEVER)
		return -1;
	ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), time);
	return Min(ms, PG_INT32_MAX);
}

/* Has pgd_shmem_evict() closed a database to our processes? Needs the lock. */
bool
pgd_shmem_evicted(Oid database)
{
	for (size_t i = 0; i < lengthof(pgd_shmem->evictions); i++)
		if (pgd_shmem->evictions[i].pid &&
			pgd_shmem->evictions[i].database == database)
			return true;
	return false;
}

/*
 * Ends our processes in a database and keeps new ones out, until this session
 * calls pgd_shmem_readmit().  They can be stopped at any point.
 */
void
pgd_shmem_evict(Oid database)
{
	static bool registered;

	if (!registered)
		before_shmem_exit(pgd_shmem_readmit, 0);
	registered = true;
	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	for (size_t i = 0; i < lengthof(pgd_shmem->evictions); i++)
		if (pgd_shmem->evictions[i].pid == 0)
		{
			pgd_shmem->evictions[i] = (PgdEviction){MyProcPid, database};
			break;
		}
	for (size_t i = 0; i < lengthof(pgd_shmem->slots); i++)
		if (pgd_shmem->slots[i].what.database == database &&
			pgd_shmem->slots[i].pid)
			kill(pgd_shmem->slots[i].pid, SIGTERM);
	LWLockRelease(pgd_shmem->lock);
}

/* Undoes this session's pgd_shmem_evict().  Also runs when the session ends. */
void
pgd_shmem_readmit(int code, Datum arg)
{
	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	for (size_t i = 0; i < lengthof(pgd_shmem->evictions); i++)
		if (pgd_shmem->evictions[i].pid == MyProcPid)
			pgd_shmem->evictions[i].pid = 0;
	if (pgd_shmem->launcher)
		SetLatch(pgd_shmem->launcher);
	LWLockRelease(pgd_shmem->lock);
}
