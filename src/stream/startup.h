#ifndef PGD_STREAM_STARTUP_H
#define PGD_STREAM_STARTUP_H

#include "worker/step.h"

extern bool pgd_startup_await(PgdStep *step);

#endif
