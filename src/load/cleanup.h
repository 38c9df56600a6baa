#ifndef PGD_LOAD_CLEANUP_H
#define PGD_LOAD_CLEANUP_H

#include "worker/step.h"

extern const PgdWorkKind pgd_cleanup_work;

#endif
