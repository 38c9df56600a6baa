#ifndef PGD_LOAD_JOB_SCAN_H
#define PGD_LOAD_JOB_SCAN_H

#include "catalog/job.h"

extern PgdRange pgd_job_range_left(const PgdJob *job,
								   const PgdContract *contract);
extern void pgd_job_scan(PgdJob *job, PgdContract *contract);

#endif
