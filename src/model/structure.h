#ifndef PGD_STRUCTURE_H
#define PGD_STRUCTURE_H

#include "model/foreign.h"

extern List *pgd_structure_check(const PgdForeign *spec);
extern List *pgd_structure_check_tuning(const Jsonb *tuning);
extern void pgd_structure_require(const PgdForeign *spec, const char *whose);

#endif
