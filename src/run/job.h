#ifndef PGD_JOB_H
#define PGD_JOB_H

#include "pg/queue.h"
#include "run/activity.h"

extern const PgdActivityKind pgd_job_kind;
extern const PgdActivityKind pgd_scan_kind;

extern bool pgd_job_passes(int sqlerrcode);
extern void pgd_job_fault(const PgdJob *job, const PgdActivity *activity,
						  bool of_task);

#endif
