/*
 * lock_yield.c
 *		Cancels our work when another session waits for one of its locks.
 *
 * The workers' transactions and Druid's reads register here.  While any is
 * registered, the launcher looks for sessions that they block and cancels them,
 * much as autovacuum is cancelled, but long before deadlock_timeout.  So a user
 * neither waits for us nor loses a deadlock to us, whatever we are doing at the
 * time.
 */
#include "postgres.h"

#include <signal.h>

#include "storage/proc.h"

#include "util/compat.h"
#include "worker/lock_yield.h"
#include "worker/shmem.h"

static PgdReaderSlot *my_slot;

static PgdReaderSlot *
find_reader(pid_t pid)
{
	for (size_t i = 0; i < lengthof(pgd_shmem->readers); i++)
		if (pgd_shmem->readers[i].pid == pid)
			return &pgd_shmem->readers[i];
	return NULL;
}

static bool
unregister(void)
{
	bool cancelled;

	if (my_slot == NULL)
		return false;
	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	cancelled = my_slot->cancelled;
	my_slot->pid = 0;
	my_slot = NULL;
	LWLockRelease(pgd_shmem->lock);
	return cancelled;
}

static void
on_exit_unregister(int code, Datum arg)
{
	unregister();
}

/*
 * Lets the launcher cancel this process whenever it blocks another session.
 * ends_transaction says whether a cancel would end its top transaction.
 */
void
pgd_lock_yield_enter(bool ends_transaction)
{
	static bool registered;

	if (pgd_shmem == NULL)
		return;
	if (!registered)
		before_shmem_exit(on_exit_unregister, 0);
	registered = true;

	LWLockAcquire(pgd_shmem->lock, LW_EXCLUSIVE);
	my_slot = find_reader(0);
	if (my_slot)
		*my_slot = (PgdReaderSlot){MyProcPid, MyProc, ends_transaction};
	if (!pgd_shmem->is_refresh && pgd_shmem->launcher)
		SetLatch(pgd_shmem->launcher);
	LWLockRelease(pgd_shmem->lock);
	if (my_slot == NULL)
		ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						errmsg("too many of Druid's tasks are reading at once"),
						errhint("Lower pg_druid.max_tasks.")));
}

/* Unregisters.  True if a cancel was sent; one still pending is dropped. */
bool
pgd_lock_yield_leave(void)
{
	if (!unregister())
		return false;

	/* The signal has been sent; any system call delivers it. */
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

/* Cancels a job's scanner as if it blocked someone, so that no error counts. */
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
has_waiter(const PROCLOCK *ours)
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
					 has_waiter(ours);
		LWLockRelease(LockHashPartitionLockByIndex(i));
	}
	return blocks;
}

/*
 * For the launcher: cancels each registered process that blocks a session.
 * True if it must be called again in PGD_LOCK_YIELD_MS.
 */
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
	pgd_shmem->is_refresh = any;
	LWLockRelease(pgd_shmem->lock);
	return any;
}
