/*
 * subxact.c
 *		Runs our code inside a user's transaction without risk to it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "util/subxact.h"

/*
 * Runs work in a subtransaction, in the caller's memory context, and returns
 * its error or NULL.  Without keep it is rolled back anyway, locks and all.
 */
ErrorData *
pgd_subxact_try(void (*work)(void *arg), void *arg, bool keep)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		work(arg);
		if (keep)
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

/* A failure of ours is at most a warning.  A cancel is still the user's. */
bool
pgd_subxact_protect(void (*work)(void *arg), void *arg, bool warn)
{
	ErrorData *error = pgd_subxact_try(work, arg, true);

	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error && warn)
		ereport(WARNING,
				(errcode(error->sqlerrcode),
				 errmsg("pg_druid could not follow this statement: %s",
						error->message),
				 errdetail(
					 "The worker compares every source before it loads, but it "
					 "cannot see a USING that keeps a column's type.")));
	return error == NULL;
}
