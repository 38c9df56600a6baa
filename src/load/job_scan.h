#ifndef PGD_LOAD_JOB_SCAN_H
#define PGD_LOAD_JOB_SCAN_H

#include "catalog/job.h"

extern void pgd_job_scan(PgdJob *job, PgdContract *contract);

#endif
