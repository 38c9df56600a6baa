#ifndef PGD_PLAN_H
#define PGD_PLAN_H

#include "model/load.h"
#include "pg/ledger.h"
#include "pg/store.h"

/* What to compare, and how large the pieces of work may be. */
typedef struct PgdOrder
{
	const PgdContract *contract;
	const PgdDefinition *definition;
	PgdRange range;
	bool mirror;
	bool revive; /* expired and merged buckets are loaded again */
	bool staged; /* staging has rows that the table may yet lose */
	int64 now;
	int64 query_bytes;
	int64 task_rows;
	int max_tasks;
	bool asked; /* by druid_load or druid_evolve */
	TimestampTz ordered_at;
	PgdFlow flow;
	int64 carry_until; /* later buckets are not taken from the last version */
} PgdOrder;

/* What it takes to bring one window of a range into Druid. */
typedef struct PgdPlan
{
	PgdRange window;
	List *loads;
	List *entries;	 /* that are new or have changed */
	List *forgotten; /* entries that emptied before their first load */
	List *anomalies; /* if there are any, nothing is to be loaded */
	int64 timeless;	 /* as in PgdSurvey */
	bool
		partial; /* the table has lost rows of a bucket that a stream still fills */
} PgdPlan;

extern PgdPlan *pgd_plan_load(const PgdOrder *order);
extern PgdLoad *pgd_plan_sample(const PgdOrder *order);
extern PgdPlan *pgd_plan_reindex(const PgdOrder *order);

#endif
