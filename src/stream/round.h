#ifndef PGD_STREAM_ROUND_H
#define PGD_STREAM_ROUND_H

#include "stream/decide.h"
#include "worker/step.h"

/* What the steps of one round remember. */
typedef struct PgdRound
{
	int64 generation; /* the stream's, when the round began */
	PgdStream stored; /* its row, as this step found it */
	Jsonb *live;	  /* the supervisor's spec; NULL if there is none */
	Jsonb *inherited; /* if so, the previous version's */
	Jsonb *wanted;	  /* the spec that the sampler is trying */
	List *task_list;  /* of PgdDruidTask, in task_context */
	MemoryContext task_context;
	PgdSupervisorTasks tasks; /* summed up afresh for each step */
	char rejection[600];	  /* why our spec has skipped a record */

	/* Of the wait for new tasks, in startup.c. */
	TimestampTz waiting_since;
	bool started;
} PgdRound;

extern bool pgd_round_load(PgdStep *step);
extern void pgd_round_save(PgdStep *step);
extern int64 pgd_round_ms_since_change(const PgdStep *step);
extern void pgd_round_note_skipped(PgdStep *step);
extern void pgd_round_end(PgdStep *step, PgdStreamState state,
						  const ErrorData *problem);
extern void pgd_round_on_error(PgdStep *step);

/* In health.c and startup.c. */
extern void pgd_health_check(PgdStep *step);
extern bool pgd_startup_await(PgdStep *step);

#endif
