#ifndef PGD_CATALOG_PROGRESS_H
#define PGD_CATALOG_PROGRESS_H

#include "catalog/job.h"

extern void pgd_progress_set_sent(int contract, int version);
extern void pgd_progress_set_serving(int contract, int version,
									 bool compared_all);
extern void pgd_progress_set_compared(const PgdJob *job);
extern void pgd_progress_set_sweep_at(int contract, int64 instant);
extern void pgd_progress_set_timeless(int contract, int64 rows);
extern void pgd_progress_schedule_refresh(const PgdContract *contract,
										  int64 busy_ms);

#endif
