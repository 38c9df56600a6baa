#ifndef PGD_LEDGER_H
#define PGD_LEDGER_H

#include "model/bucket.h"

/* The ledger of one version of one contract. */
typedef struct PgdLedger
{
	int contract;
	const PgdDefinition *definition;
} PgdLedger;

extern List *pgd_ledger_read(PgdLedger ledger, PgdRange range);
extern PgdEntry *pgd_ledger_entry(PgdLedger ledger, int64 start);
extern PgdRange pgd_ledger_window(PgdLedger ledger, PgdRange range);
extern int64 pgd_ledger_newest(PgdLedger ledger, int64 now);
extern int64 pgd_ledger_horizon(PgdLedger ledger, int64 now);
extern int64 pgd_ledger_recent(PgdLedger ledger, int64 now);
extern PgdRange pgd_ledger_sweep(PgdLedger ledger, int64 since, int64 horizon);
extern void pgd_ledger_write(PgdLedger ledger, const PgdEntry *entry,
							 const char *task);
extern void pgd_ledger_loading(PgdLedger ledger, int64 start);
extern void pgd_ledger_expire(PgdLedger ledger, PgdRange range);
extern void pgd_ledger_audit(PgdLedger ledger, PgdRange range,
							 const List *found);
extern void pgd_ledger_forget(PgdLedger ledger, int64 start);
extern bool pgd_ledger_catch_up(PgdLedger ledger, PgdRange range,
								const List *found, bool doubting);

#endif
