#ifndef PGD_LOAD_OBSERVE_H
#define PGD_LOAD_OBSERVE_H

#include "catalog/ledger.h"

extern void pgd_observe_audit(PgdLedger ledger, PgdRange range,
							  const List *found);
extern void pgd_observe_compacted(PgdLedger ledger, const List *found);
extern bool pgd_observe_streamed(PgdLedger ledger, PgdRange range,
								 const List *found, bool recheck);

#endif
