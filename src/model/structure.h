#ifndef PGD_STRUCTURE_H
#define PGD_STRUCTURE_H

#include "model/foreign.h"

extern List *pgd_structure_check(const PgdForeign *spec);
extern void pgd_structure_require(const PgdForeign *spec, const char *whose);

#endif
