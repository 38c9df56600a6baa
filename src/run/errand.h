#ifndef PGD_ERRAND_H
#define PGD_ERRAND_H

#include "pg/queue.h"
#include "run/activity.h"

/* What a task's activity remembers from one step to the next. */
typedef struct PgdMemory
{
	bool over;			   /* an error from here on is the task's end */
	bool accepted;		   /* by the Overlord */
	TimestampTz queued_at; /* when it was last seen to wait its turn */
	bool shut_down;		   /* Druid has been asked to */
	TimestampTz ended_at;  /* when it was first seen to have ended */
	char created[32];	   /* by the Overlord's clock */
	char failure[1100];	   /* the status's own, in case there is no report */
	int64 duration_ms;
	int64 processed;
	int64 moved;	/* pieces that changed between the plan and the read */
	bool confirmed; /* the Coordinator has no more to load */
	bool expired;	/* buckets that the Broker lacks will never be served */
	Jsonb *totals;	/* the Broker's last answer */
} PgdMemory;

/* A task and its surroundings, as each step reads them afresh. */
typedef struct PgdErrand
{
	PgdActivity *activity;
	PgdMemory *memory;
	PgdTask *task;
	PgdJob *job;
	PgdContract *contract;
	PgdDefinition *definition;
	PgdCluster *cluster;
	List *intervals;
} PgdErrand;

extern PgdErrand *pgd_errand_open(PgdActivity *activity);
extern void pgd_errand_ask(const PgdErrand *errand, const char *task,
						   const char *what, const Jsonb *body, PgdStep next);
extern void pgd_errand_pause(const PgdErrand *errand, TimestampTz since,
							 PgdStep next);
extern int64 pgd_errand_route(const PgdErrand *errand);
extern bool pgd_errand_overdue(const PgdErrand *errand);

#endif
