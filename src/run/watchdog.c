/*
 * watchdog.c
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
#include "utils/array.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "run/shared.h"
#include "run/watchdog.h"

static PgdReaderSlot *mine;

static PgdReaderSlot *
find_reader(pid_t pid)
{
	for (size_t i = 0; i < lengthof(pgd_shared->readers); i++)
		if (pgd_shared->readers[i].pid == pid)
			return &pgd_shared->readers[i];
	return NULL;
}

static bool
sign_out(void)
{
	bool cancelled;

	if (mine == NULL)
		return false;
	LWLockAcquire(pgd_shared->lock, LW_EXCLUSIVE);
	cancelled = mine->cancelled;
	mine->pid = 0;
	mine = NULL;
	LWLockRelease(pgd_shared->lock);
	return cancelled;
}

static void
on_exit_sign_out(int code, Datum arg)
{
	sign_out();
}

void
pgd_watchdog_enter(bool whole_transaction)
{
	static bool registered;

	if (pgd_shared == NULL)
		return;
	if (!registered)
		before_shmem_exit(on_exit_sign_out, 0);
	registered = true;

	LWLockAcquire(pgd_shared->lock, LW_EXCLUSIVE);
	mine = find_reader(0);
	if (mine)
		*mine = (PgdReaderSlot){MyProcPid, whole_transaction};
	if (!pgd_shared->watching && pgd_shared->launcher)
		SetLatch(pgd_shared->launcher);
	LWLockRelease(pgd_shared->lock);
	if (mine == NULL)
		ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						errmsg("too many of Druid's tasks are reading at once"),
						errhint("Lower pg_druid.max_tasks.")));
}

/* True if we were told to give way.  A cancel that came too late is dropped. */
bool
pgd_watchdog_leave(void)
{
	if (!sign_out())
		return false;

	/* The signal has been sent; any system call lets it in. */
	pg_usleep(1);
	QueryCancelPending = false;
	return true;
}

static void
cancel_blockers(pid_t waiter, bool for_transaction)
{
	ArrayType *blockers = DatumGetArrayTypeP(
		DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(waiter)));
	int count = ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers));

	LWLockAcquire(pgd_shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < count && find_reader(waiter) == NULL; i++)
	{
		pid_t pid = ((int32 *) ARR_DATA_PTR(blockers))[i];
		PgdReaderSlot *reader = pid ? find_reader(pid) : NULL;

		if (reader && (reader->whole || !for_transaction))
		{
			reader->cancelled = true;
			kill(pid, SIGINT);
		}
	}
	LWLockRelease(pgd_shared->lock);
}

/* For the launcher.  True if it must come back in PGD_WATCHDOG_MS. */
bool
pgd_watchdog_patrol(void)
{
	bool any = false;

	LWLockAcquire(pgd_shared->lock, LW_EXCLUSIVE);
	for (size_t i = 0; i < lengthof(pgd_shared->readers); i++)
		any |= pgd_shared->readers[i].pid != 0;
	pgd_shared->watching = any;
	LWLockRelease(pgd_shared->lock);

	/* Read without a lock, as pg_stat_activity does: a miss lasts one round. */
	for (uint32 i = 0; any && i < ProcGlobal->allProcCount; i++)
	{
		volatile PGPROC *proc = &ProcGlobal->allProcs[i];
		uint32 event = proc->wait_event_info;

		if (proc->pid && (event & 0xFF000000) == PG_WAIT_LOCK)
			cancel_blockers(proc->pid, event == (PG_WAIT_LOCK |
												 LOCKTAG_VIRTUALTRANSACTION));
	}
	return any;
}
