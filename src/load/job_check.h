#ifndef PGD_LOAD_JOB_CHECK_H
#define PGD_LOAD_JOB_CHECK_H

#include "worker/step.h"

extern void pgd_job_check(PgdStep *step);

#endif
