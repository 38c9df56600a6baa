#ifndef PGD_VALIDATE_H
#define PGD_VALIDATE_H

#include "model/foreign.h"

extern List *pgd_validate_meaning(const PgdForeign *spec,
								  const PgdShape *shape);

#endif
