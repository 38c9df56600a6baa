#ifndef PGD_SEND_H
#define PGD_SEND_H

#include "run/errand.h"

extern void pgd_send(PgdErrand *errand);

#endif
