#ifndef PGD_STARTUP_H
#define PGD_STARTUP_H

#include "run/round.h"

extern bool pgd_startup_await(const PgdRound *round, PgdStep again);

#endif
