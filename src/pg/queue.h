#ifndef PGD_QUEUE_H
#define PGD_QUEUE_H

#include "model/load.h"
#include "pg/store.h"

/* A passing fault is called a failure after this many, about 90 s. */
#define PGD_PATIENCE 8

typedef enum PgdJobKind
{
	PGD_JOB_LOAD,	 /* asked for: checks the ledger against Druid, too */
	PGD_JOB_CHANGE,	 /* after DDL */
	PGD_JOB_REFRESH, /* these two leave no row if they find nothing */
	PGD_JOB_SWEEP,
	PGD_JOB_REINDEX,
	PGD_JOB_PROBE /* does jdbc_url lead here? */
} PgdJobKind;

typedef enum PgdPhase
{
	PGD_PHASE_CHECK,
	PGD_PHASE_SCAN, /* the plan takes long, and has a process of its own */
	PGD_PHASE_TASKS
} PgdPhase;

/* What a job or a task waits for.  The view druid.job_wait has the words. */
typedef enum PgdWait
{
	PGD_WAIT_NONE,
	PGD_WAIT_LOCK,
	PGD_WAIT_FAULT,
	PGD_WAIT_SUPERVISOR_STOP,
	PGD_WAIT_SUPERVISOR_START,
	PGD_WAIT_SLOT,
	PGD_WAIT_INTERVAL_LOCK,
	PGD_WAIT_LOGIN,
	PGD_WAIT_SHUTDOWN,
	PGD_WAIT_REPORT,
	PGD_WAIT_BROKER
} PgdWait;

/* Why a task is being shut down. */
typedef enum PgdStop
{
	PGD_STOP_NONE,
	PGD_STOP_CANCELLED, /* its job is */
	PGD_STOP_OVERDUE,
	PGD_STOP_REROUTED, /* its JDBC URL or login has changed */
	PGD_STOP_REFUSED   /* PostgreSQL refuses its login */
} PgdStop;

/* As a range's since: from wherever lookback begins when the job runs. */
#define PGD_FROM_LOOKBACK PG_INT64_MIN
#define PGD_RECENT ((PgdRange){PGD_FROM_LOOKBACK, PGD_TIME_MAX})

typedef struct PgdJob
{
	int64 id;
	int contract;
	int version;
	PgdJobKind kind;
	PgdRange range;
	PgdRange left; /* the part of range that no window has finished */
	int64 window_until;
	bool mirror;
	bool open;
	bool failed;
	PgdPhase phase;
	int buckets_done;
	int buckets_left;
	int64 busy_ms;
	int attempts;
	TimestampTz created_at;
} PgdJob;

typedef struct PgdTask
{
	char *id;
	int64 job;
	int revision;
	PgdLoad *load;
	TimestampTz sent_at; /* 0 if it never was */
	char *reader;
	PgdStop stop;
	char *stop_detail;
	TimestampTz ended_at;
	int64 route;
} PgdTask;

extern int64 pgd_queue_add(const PgdContract *contract, PgdJobKind kind,
						   PgdRange range, bool mirror);
extern PgdJob *pgd_queue_job(int64 id);
extern void pgd_queue_end(const PgdJob *job, const char *state,
						  const char *note);
extern void pgd_queue_cancel(const PgdJob *job, const char *reason);
extern void pgd_queue_fault(const PgdJob *job, const ErrorData *error,
							bool lasting, bool of_task);
extern void pgd_queue_postpone(const PgdJob *job, int ms);
extern void pgd_queue_wait(const PgdJob *job, PgdWait wait, int ms);
extern void pgd_queue_wait_unnoticed(int contract, PgdWait wait,
									 const char *detail);
extern void pgd_queue_task_wait(const PgdTask *task, PgdWait wait,
								const char *detail);
extern void pgd_queue_stop_task(PgdTask *task, PgdStop stop, char *detail);
extern void pgd_queue_recovered(const PgdJob *job);
extern void pgd_queue_next_refresh(const PgdContract *contract, int64 busy_ms);

extern void pgd_queue_add_task(const PgdJob *job, int revision,
							   const PgdLoad *load);
extern bool pgd_queue_is_probe(const char *id);
extern PgdTask *pgd_queue_task(const char *id);
extern void pgd_queue_drop_task(const PgdTask *task);
extern void pgd_queue_drop_unsent(const PgdJob *job);
extern bool pgd_queue_is_task(const char *id);
extern void pgd_queue_phase(const PgdJob *job, const char *phase);

#endif
