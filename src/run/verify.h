#ifndef PGD_VERIFY_H
#define PGD_VERIFY_H

#include "run/errand.h"

extern void pgd_verify(PgdErrand *errand, const Jsonb *counts);

#endif
