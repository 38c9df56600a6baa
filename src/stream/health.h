#ifndef PGD_STREAM_HEALTH_H
#define PGD_STREAM_HEALTH_H

#include "worker/step.h"

extern void pgd_health_check(PgdStep *step);

#endif
