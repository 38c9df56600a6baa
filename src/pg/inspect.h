#ifndef PGD_INSPECT_H
#define PGD_INSPECT_H

#include "pg/ledger.h"

extern List *pgd_inspect(PgdLedger ledger, const PgdDefinition *definition,
						 const List *fields, PgdRange window,
						 const List *tallies, int64 horizon);

#endif
