#ifndef PGD_ENVELOPE_H
#define PGD_ENVELOPE_H

#include "model/foreign.h"

extern bool pgd_envelope_used(const PgdForeign *spec);
extern char *pgd_envelope_obstacle(const PgdForeign *spec,
								   const PgdShape *shape);
extern PgdForeign *pgd_envelope_unwrap(const PgdForeign *spec);

#endif
