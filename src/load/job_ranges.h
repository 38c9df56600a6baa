#ifndef PGD_LOAD_JOB_RANGES_H
#define PGD_LOAD_JOB_RANGES_H

#include "worker/step.h"

extern void pgd_job_take_changes(const PgdJob *job, const PgdContract *contract,
								 bool logged);
extern List *pgd_job_ranges(const PgdJob *job, const PgdContract *contract);
extern PgdRange pgd_job_range_left(const PgdJob *job,
								   const PgdContract *contract);
extern PgdRange pgd_job_checked_range(const PgdStep *step,
									  const PgdDefinition *definition);
extern List *pgd_job_checked_ranges(const PgdStep *step,
									const PgdDefinition *definition);

#endif
