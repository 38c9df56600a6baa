/*
 * retry.c
 *		When to try again after an error.
 *
 * The SQLSTATE says whether an error is transient.  A transient error becomes a
 * failure after some attempts, and any other error at once.
 */
#include "postgres.h"

#include "util/retry.h"

/* Delays double with each attempt, up to a limit. */
typedef struct Backoff
{
	int first_ms;
	int last_ms;
} Backoff;

typedef struct Policy
{
	int attempts; /* at which a transient error becomes a failure */
	Backoff lock;
	Backoff transient;
	Backoff persistent; /* a transient error that has become a failure */
	Backoff permanent;
} Policy;

/* clang-format off */
static const Policy policies[] = {
	[PGD_RETRY_JOB] =	  {8, {250, 250},  {1000, 30000},   {1000, 30000},   {60000, 900000}},
	[PGD_RETRY_READ] =	  {8, {250, 250},  {1000, 30000},   {60000, 900000}, {60000, 900000}},
	[PGD_RETRY_STREAM] =  {9, {100, 100},  {500, 30000},    {500, 30000},    {500, 30000}},
	[PGD_RETRY_WEBHOOK] = {8, {100, 1000}, {1000, 3600000}, {1000, 3600000}, {1000, 3600000}},
	[PGD_RETRY_STEP] =	  {8, {100, 1000}, {100, 30000},    {100, 30000},    {100, 30000}},
};
/* clang-format on */

/* Is the error a lock that was not available, or a deadlock? */
bool
pgd_retry_is_lock_conflict(int sqlerrcode)
{
	return sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
}

static bool
is_transient(int sqlerrcode)
{
	int category = ERRCODE_TO_CATEGORY(sqlerrcode);

	return category == ERRCODE_CONNECTION_EXCEPTION ||
		   category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES ||
		   category == ERRCODE_OPERATOR_INTERVENTION;
}

/* Decides how to retry.  earlier is the number of preceding errors in a row. */
PgdRetry
pgd_retry_after(PgdRetryKind kind, int sqlerrcode, int earlier)
{
	const Policy *policy = &policies[kind];
	PgdRetry retry = {.counts = !pgd_retry_is_lock_conflict(sqlerrcode)};
	const Backoff *backoff = &policy->transient;

	retry.failed = retry.counts && (!is_transient(sqlerrcode) ||
									earlier + 1 >= policy->attempts);
	if (!retry.counts)
		backoff = &policy->lock;
	else if (retry.failed)
		backoff =
			is_transient(sqlerrcode) ? &policy->persistent : &policy->permanent;
	retry.delay_ms = (int) Min((int64) backoff->first_ms << Min(earlier, 20),
							   backoff->last_ms);
	return retry;
}

/* An error's message and detail, as they are stored and shown. */
char *
pgd_retry_error_text(const ErrorData *error)
{
	return error->detail ? psprintf("%s: %s", error->message, error->detail)
						 : error->message;
}
