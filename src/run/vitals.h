#ifndef PGD_VITALS_H
#define PGD_VITALS_H

#include "run/round.h"

extern void pgd_vitals_take(const PgdRound *round);

#endif
