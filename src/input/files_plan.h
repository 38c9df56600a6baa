#ifndef PGD_INPUT_FILES_PLAN_H
#define PGD_INPUT_FILES_PLAN_H

#include "load/plan.h"
#include "model/task_plan.h"

extern List *pgd_files_plan_list(PgdPlanning *p);
extern void pgd_files_plan_bucket(PgdPlanning *p, PgdBucketSides *bucket);
extern void pgd_files_plan_finish(PgdPlanning *p);
extern PgdTaskPlan *pgd_files_sample(const PgdPlanRequest *request);
extern void pgd_files_hold(const PgdPlanRequest *request);

#endif
