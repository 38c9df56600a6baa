/*
 * lock_yield.c
 *		Makes our work give way to anyone who waits for one of its locks.
 *
 * The workers' transactions and Druid's reads sign in here.  While any is
 * signed in, the launcher looks for sessions that they block and cancels them,
 * much as autovacuum is cancelled, but long before deadlock_timeout.  So a
 * user neither waits for us nor loses a deadlock to us, whatever we are doing
 * at the time.
 */
#include "postgres.h"

#include <signal.h>

#include "storage/proc.h"

#include "util/compat.h"
#include "worker/lock_yield.h"
#include "worker/shmem.h"

static PgdReaderSlot *mine;

static PgdReaderSlot *
find_reader(pid_t pid)
{
	for (size_t i = 0; i < lengthof(pgd_shmem->readers); i++)
		if (pgd_shmem->readers[i].pid == pid)
			return &pgd_shmem->readers[i];
	return NULL;
}

static bool
sign_out(void)
{
	bool cancelled;

	if (mine == NULL)
		return false;
	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	cancelled = mine->cancelled;
	mine->pid = 0;
	mine = NULL;
	LWLockRelease(pgd_shmem->lock);
	return cancelled;
}

static void
on_exit_sign_out(int code, Datum arg)
{
	sign_out();
}

void
pgd_lock_yield_enter(bool ends_transaction)
{
	static bool registered;

	if (pgd_shmem == NULL)
		return;
	if (!registered)
		before_shmem_exit(on_exit_sign_out, 0);
	registered = true;

	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	mine = find_reader(0);
	if (mine)
		*mine = (PgdReaderSlot){MyProcPid, MyProc, ends_transaction};
	if (!pgd_shmem->watching && pgd_shmem->launcher)
		SetLatch(pgd_shmem->launcher);
	LWLockRelease(pgd_shmem->lock);
	if (mine == NULL)
		ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						errmsg("too many of Druid's tasks are reading at once"),
						errhint("Lower pg_druid.max_tasks.")));
}

/* True if we were told to give way.  A cancel that came too late is dropped. */
bool
pgd_lock_yield_leave(void)
{
	if (!sign_out())
		return false;

	/* The signal has been sent; any system call lets it in. */
	pg_usleep(1);
	QueryCancelPending = false;
	return true;
}

/* Needs the lock. */
static void
cancel(PgdReaderSlot *reader)
{
	reader->cancelled = true;
	kill(reader->pid, SIGINT);
}

/* Ends a job's scan as if it had to give way, so that it counts as no fault. */
void
pgd_lock_yield_cancel_scan(Oid database, int64 job)
{
	PgdSlot *scanner;

	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	scanner = pgd_shmem_slot(database, job);
	if (scanner && scanner->pid && find_reader(scanner->pid))
		cancel(find_reader(scanner->pid));
	LWLockRelease(pgd_shmem->lock);
}

/* Does a session other than a reader wait for a mode that conflicts with ours? */
static bool
is_in_the_way(const PROCLOCK *ours)
{
	const LOCK *lock = ours->tag.myLock;
	const LOCKMASK *conflicts = GetLocksMethodTable(lock)->conflictTab;

	for (uint32 i = 0; lock->waitMask && i < ProcGlobal->allProcCount; i++)
	{
		const PGPROC *waiter = &ProcGlobal->allProcs[i];

		if (waiter->waitLock == lock &&
			(conflicts[waiter->waitLockMode] & ours->holdMask) &&
			find_reader(waiter->pid) == NULL)
			return true;
	}
	return false;
}

/*
 * Looks only at the reader's own locks, so sessions that wait for each other cost
 * nothing.  Whoever waits for a fast-path lock has first moved it to these lists.
 */
static bool
blocks_anyone(const PgdReaderSlot *reader)
{
	bool blocks = false;

	for (int i = 0; i < NUM_LOCK_PARTITIONS && !blocks; i++)
	{
		LWLockAcquire(LockHashPartitionLockByIndex(i), LW_SHARED);
		for (PROCLOCK *ours =
				 pgd_proclock_after(&reader->proc->myProcLocks[i], NULL);
			 ours && !blocks;
			 ours = pgd_proclock_after(&reader->proc->myProcLocks[i], ours))
			blocks = (reader->ends_transaction ||
					  ours->tag.myLock->tag.locktag_type !=
						  LOCKTAG_VIRTUALTRANSACTION) &&
					 is_in_the_way(ours);
		LWLockRelease(LockHashPartitionLockByIndex(i));
	}
	return blocks;
}

/* For the launcher.  True if it must come back in PGD_LOCK_YIELD_MS. */
bool
pgd_lock_yield_check(void)
{
	bool any = false;

	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	for (size_t i = 0; i < lengthof(pgd_shmem->readers); i++)
	{
		PgdReaderSlot *reader = &pgd_shmem->readers[i];

		any |= reader->pid != 0;
		if (reader->pid && blocks_anyone(reader))
			cancel(reader);
	}
	pgd_shmem->watching = any;
	LWLockRelease(pgd_shmem->lock);
	return any;
}
