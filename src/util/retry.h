#ifndef PGD_UTIL_RETRY_H
#define PGD_UTIL_RETRY_H

/* The kind of work that failed. */
typedef enum PgdRetryKind
{
	PGD_RETRY_JOB,
	PGD_RETRY_READ, /* a job's scan or task, which reads rows again each time */
	PGD_RETRY_STREAM,
	PGD_RETRY_WEBHOOK,
	PGD_RETRY_STEP /* anything whose error could not be stored */
} PgdRetryKind;

typedef struct PgdRetry
{
	bool counts; /* false for a lock conflict */
	bool failed; /* report it as a failure */
	int delay_ms;
} PgdRetry;

extern bool pgd_retry_is_lock_conflict(int sqlerrcode);
extern PgdRetry pgd_retry_after(PgdRetryKind kind, int sqlerrcode, int earlier);
extern char *pgd_retry_error_text(const ErrorData *error);

#endif
