#ifndef PGD_WORKER_WORKER_H
#define PGD_WORKER_WORKER_H

#include "worker/step.h"

extern void pgd_worker_set_kinds(const PgdWorkKind *const *for_worker,
								 const PgdWorkKind *for_scanner);

#endif
