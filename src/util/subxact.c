/*
 * subxact.c
 *		Runs code in a subtransaction, so that its errors do not abort the
 *		caller.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "util/subxact.h"

/*
 * Runs work in a subtransaction, in the caller's memory context, and returns
 * its error or NULL.  Unless keep is set, it is rolled back even on success,
 * which releases its locks.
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

/*
 * Runs work in a subtransaction, and returns whether it succeeded.  An error
 * becomes a WARNING if warn is set, but a query cancel is raised again.
 */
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
