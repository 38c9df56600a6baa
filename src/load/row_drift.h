#ifndef PGD_LOAD_ROW_DRIFT_H
#define PGD_LOAD_ROW_DRIFT_H

#include "catalog/ledger.h"

extern List *pgd_row_drift_find(PgdLedger ledger,
								const PgdDefinition *definition,
								const List *fields, PgdRange window,
								const List *fingerprints, int64 horizon);

#endif
