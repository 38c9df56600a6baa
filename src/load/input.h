#ifndef PGD_LOAD_INPUT_H
#define PGD_LOAD_INPUT_H

#include "druid/spec.h"
#include "load/plan.h"
#include "worker/step.h"

/*
 * What an input provides so that jobs can load it; model/input.h has the rest.  The
 * first three are required.
 */
typedef struct PgdLoadRoutine
{
	/*
	 * Sets the plan's window, and returns a PgdFingerprint for each bucket in it that
	 * the input has or may have, in order.
	 */
	List *(*list_buckets)(PgdPlanning *planning);

	/* Decides on a bucket that the input, the ledger or the previous version has. */
	void (*plan_bucket)(PgdPlanning *planning, PgdBucketSides *bucket);

	/* Completes the plan's tasks. */
	void (*finish_plan)(PgdPlanning *planning);

	/* A task whose spec druid_plan() can show where there is nothing to do and no supervisor. */
	PgdTaskPlan *(*sample_task)(const PgdPlanRequest *request);

	/* How a task of kind PGD_TASK_FROM_INPUT runs. */
	const struct PgdTaskRoutine *task;

	/* How a supervisor reads records, leaving out what loads have taken. */
	PgdInputSpec *(*supervisor_input)(const PgdDefinition *definition,
									  const List *boundaries);

	/* Does every load cover all time, whatever its range? */
	bool (*ignores_range)(const PgdSettings *settings);

	/* A job's last check.  It calls pgd_job_start_scan(), or postpones the job. */
	PgdStepFunction before_scan;

	/* A job's plan, in place of pgd_plan_load().  NULL has the job start over. */
	PgdPlan *(*plan_job)(const PgdJob *job, PgdPlanRequest *request,
						 PgdDefinition *definition);

	/* In quarantine, in place of staging the table's rows. */
	void (*hold)(const PgdPlanRequest *request);
	const char *hold_note; /* in a quarantine's alert, until rows are staged */

	/* False if a job whose last window is done must wait to be woken. */
	bool (*end_job)(const PgdJob *job, const PgdContract *contract);

	/* Opens and closes its own alerts, after a job. */
	void (*report)(const PgdContract *contract);
	const char *uncopied_note; /* more on values that could not be copied */
} PgdLoadRoutine;

#endif
