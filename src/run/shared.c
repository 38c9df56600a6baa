/*
 * shared.c
 *		Shared memory: how sessions, the launcher and the workers reach each
 *		other.
 *
 * Nothing here is durable or has to be.  The work is in each database's tables,
 * and after a restart the launcher visits them all.
 */
#include "postgres.h"

#include <signal.h>

#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "run/shared.h"

PgdShared *pgd_shared;

static void (*next_request_hook)(void);
static shmem_startup_hook_type next_startup_hook;

static void
request(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(PgdShared));
	RequestNamedLWLockTranche("pg_druid", 1);
}

static void
start_up(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	pgd_shared = ShmemInitStruct("pg_druid", sizeof(PgdShared), &found);
	if (!found)
	{
		memset(pgd_shared, 0, sizeof(PgdShared));
		pgd_shared->lock = &GetNamedLWLockTranche("pg_druid")->lock;
		SpinLockInit(&pgd_shared->logins_lock);
	}
	LWLockRelease(AddinShmemInitLock);
}

void
pgd_shared_install(void)
{
	pgd_on_shmem_request(next_request_hook, request);
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = start_up;
}

void
pgd_shared_require(void)
{
	if (pgd_shared == NULL)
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
pgd_shared_slot(Oid database, int64 job)
{
	for (size_t i = 0; i < lengthof(pgd_shared->slots); i++)
		if (pgd_shared->slots[i].what.database == database &&
			pgd_shared->slots[i].what.job == job)
			return &pgd_shared->slots[i];
	return NULL;
}

/* Asks for a database's worker, or a job's scanner.  Never fails or waits. */
void
pgd_shared_wake(Oid database, int64 job)
{
	PgdSlot *slot;
	Latch *latch;

	if (pgd_shared == NULL)
		return;
	LWLockAcquire(pgd_shared->lock, LW_EXCLUSIVE);
	slot = pgd_shared_slot(database, job);
	latch = slot ? slot->latch : pgd_shared->launcher;
	if (slot)
		slot->woken = true;
	else if (pgd_shared->nrequests < (int) lengthof(pgd_shared->requests))
		pgd_shared->requests[pgd_shared->nrequests++] =
			(PgdWanted){database, job};
	else
		pgd_shared->overflow = true;
	LWLockRelease(pgd_shared->lock);
	if (latch)
		SetLatch(latch);
}

/* The jobs that have a scanner, as a List of int64 pointers. */
List *
pgd_shared_scans(Oid database)
{
	int64 *jobs = palloc(lengthof(pgd_shared->slots) * sizeof(int64));
	List *scans = NIL;

	LWLockAcquire(pgd_shared->lock, LW_SHARED);
	for (size_t i = 0; i < lengthof(pgd_shared->slots); i++)
	{
		jobs[i] = pgd_shared->slots[i].what.job;
		if (jobs[i] && pgd_shared->slots[i].what.database == database)
			scans = lappend(scans, &jobs[i]);
	}
	LWLockRelease(pgd_shared->lock);
	return scans;
}

bool
pgd_shared_has_process(Oid database, int64 job)
{
	bool found;

	LWLockAcquire(pgd_shared->lock, LW_SHARED);
	found = pgd_shared_slot(database, job) != NULL;
	LWLockRelease(pgd_shared->lock);
	return found;
}

/* A timeout for a wait, which must fit an int; -1 for PGD_NEVER. */
long
pgd_shared_ms_until(TimestampTz time)
{
	long ms;

	if (time == PGD_NEVER)
		return -1;
	ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), time);
	return Min(ms, PG_INT32_MAX);
}

/* Needs the lock. */
bool
pgd_shared_evicted(Oid database)
{
	for (size_t i = 0; i < lengthof(pgd_shared->evictions); i++)
		if (pgd_shared->evictions[i].pid &&
			pgd_shared->evictions[i].database == database)
			return true;
	return false;
}

/*
 * Ends our processes in a database and keeps new ones out, until this session
 * calls pgd_shared_readmit().  They can be stopped at any point.
 */
void
pgd_shared_evict(Oid database)
{
	static bool registered;

	if (!registered)
		before_shmem_exit(pgd_shared_readmit, 0);
	registered = true;
	LWLockAcquire(pgd_shared->lock, LW_EXCLUSIVE);
	for (size_t i = 0; i < lengthof(pgd_shared->evictions); i++)
		if (pgd_shared->evictions[i].pid == 0)
		{
			pgd_shared->evictions[i] = (PgdEviction){MyProcPid, database};
			break;
		}
	for (size_t i = 0; i < lengthof(pgd_shared->slots); i++)
		if (pgd_shared->slots[i].what.database == database &&
			pgd_shared->slots[i].pid)
			kill(pgd_shared->slots[i].pid, SIGTERM);
	LWLockRelease(pgd_shared->lock);
}

/* Also runs when the session ends. */
void
pgd_shared_readmit(int code, Datum arg)
{
	LWLockAcquire(pgd_shared->lock, LW_EXCLUSIVE);
	for (size_t i = 0; i < lengthof(pgd_shared->evictions); i++)
		if (pgd_shared->evictions[i].pid == MyProcPid)
			pgd_shared->evictions[i].pid = 0;
	if (pgd_shared->launcher)
		SetLatch(pgd_shared->launcher);
	LWLockRelease(pgd_shared->lock);
}
