/*
 * retry.c
 *		When to try again, as docs/operations.md promises for jobs.
 */
#include "postgres.h"

#include "unit.h"
#include "util/retry.h"

#define PASSING ERRCODE_CONNECTION_FAILURE
#define LASTING ERRCODE_INVALID_PASSWORD
#define LOCK ERRCODE_LOCK_NOT_AVAILABLE

static const struct
{
	const char *name;
	PgdRetryKind kind;
	int sqlerrcode;
	int earlier;
	const char *retry;
} retries[] = {
	/* clang-format off */
	{"a passing fault waits 1 s", PGD_RETRY_JOB, PASSING, 0, "1000 ms"},
	{"the wait doubles", PGD_RETRY_JOB, PASSING, 4, "16000 ms"},
	{"up to 30 s", PGD_RETRY_JOB, PASSING, 5, "30000 ms"},
	{"the seventh is no failure", PGD_RETRY_JOB, PASSING, 6, "30000 ms"},
	{"the eighth is", PGD_RETRY_JOB, PASSING, 7, "30000 ms, failed"},
	{"a lasting fault fails at once, and waits 1 min", PGD_RETRY_JOB, LASTING, 0, "60000 ms, failed"},
	{"that doubles", PGD_RETRY_JOB, LASTING, 3, "480000 ms, failed"},
	{"up to 15 min", PGD_RETRY_JOB, LASTING, 4, "900000 ms, failed"},
	{"and never overflows", PGD_RETRY_JOB, LASTING, 1000000, "900000 ms, failed"},
	{"a serialization failure passes", PGD_RETRY_JOB, ERRCODE_T_R_SERIALIZATION_FAILURE, 0, "1000 ms"},
	{"a full disk passes", PGD_RETRY_JOB, ERRCODE_DISK_FULL, 0, "1000 ms"},
	{"a cancel passes", PGD_RETRY_JOB, ERRCODE_QUERY_CANCELED, 0, "1000 ms"},
	{"an internal error lasts", PGD_RETRY_JOB, ERRCODE_INTERNAL_ERROR, 0, "60000 ms, failed"},
	{"so do others of a lock's class", PGD_RETRY_JOB, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, 0, "60000 ms, failed"},
	{"a lock is never a failure", PGD_RETRY_JOB, LOCK, 100, "250 ms, not counted"},
	{"nor is a deadlock", PGD_RETRY_JOB, ERRCODE_T_R_DEADLOCK_DETECTED, 100, "250 ms, not counted"},

	{"a task that died waits 1 s", PGD_RETRY_READ, PASSING, 0, "1000 ms"},
	{"then up to 30 s", PGD_RETRY_READ, PASSING, 6, "30000 ms"},
	{"and 15 min if it keeps dying", PGD_RETRY_READ, PASSING, 7, "900000 ms, failed"},
	{"a task's lasting fault waits 1 min", PGD_RETRY_READ, LASTING, 0, "60000 ms, failed"},
	{"a scan gives way to a lock", PGD_RETRY_READ, LOCK, 7, "250 ms, not counted"},

	{"a stream waits 0.5 s", PGD_RETRY_STREAM, PASSING, 0, "500 ms"},
	{"a stream's eighth fault is no failure", PGD_RETRY_STREAM, PASSING, 7, "30000 ms"},
	{"its ninth is", PGD_RETRY_STREAM, PASSING, 8, "30000 ms, failed"},
	{"a stream's lasting fault is tried again as soon", PGD_RETRY_STREAM, LASTING, 0, "500 ms, failed"},
	{"a stream gives way to a lock", PGD_RETRY_STREAM, LOCK, 8, "100 ms, not counted"},

	{"a webhook waits 1 s", PGD_RETRY_WEBHOOK, PASSING, 0, "1000 ms"},
	{"whatever the fault", PGD_RETRY_WEBHOOK, LASTING, 11, "2048000 ms, failed"},
	{"up to an hour", PGD_RETRY_WEBHOOK, PASSING, 12, "3600000 ms, failed"},

	{"a step waits 0.1 s", PGD_RETRY_STEP, PASSING, 0, "100 ms"},
	{"a step waits up to 30 s", PGD_RETRY_STEP, LASTING, 9, "30000 ms, failed"},
	{"or up to 1 s for a lock", PGD_RETRY_STEP, LOCK, 4, "1000 ms, not counted"},
	/* clang-format on */
};

UNIT_TESTS(retry)
{
	for (EACH_ROW(row, retries))
	{
		PgdRetry retry =
			pgd_retry_after(row->kind, row->sqlerrcode, row->earlier);

		expect(row->name,
			   psprintf("%d ms%s%s", retry.delay_ms,
						retry.failed ? ", failed" : "",
						retry.counts ? "" : ", not counted"),
			   row->retry);
	}
}
