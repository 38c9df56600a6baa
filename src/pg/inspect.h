#ifndef PGD_INSPECT_H
#define PGD_INSPECT_H

#include "model/definition.h"

extern List *pgd_inspect(const PgdDefinition *definition, const List *fields,
						 const List *entries, const List *tallies);

#endif
