#ifndef PGD_LOAD_SWEEP_H
#define PGD_LOAD_SWEEP_H

#include "catalog/job.h"

extern bool pgd_sweep_queue(const PgdJob *refresh, const PgdContract *contract);

#endif
