#ifndef PGD_API_VALIDATE_H
#define PGD_API_VALIDATE_H

#include "druid/spec_parse.h"

extern List *pgd_validate_against_table(const PgdParsedSpec *spec,
										const PgdShape *shape);

#endif
