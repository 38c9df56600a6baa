#ifndef PGD_LOAD_JOB_CHECK_H
#define PGD_LOAD_JOB_CHECK_H

#include "worker/step.h"

extern PgdRange pgd_job_checked_range(const PgdStep *step,
									  const PgdDefinition *definition);
extern void pgd_job_ask_totals(PgdStep *step, const PgdDefinition *definition,
							   PgdStepFunction next);
extern void pgd_job_check(PgdStep *step);

#endif
