#ifndef PGD_MERGED_H
#define PGD_MERGED_H

#include "pg/plan.h"

extern bool pgd_merged_learn(int contract, const Jsonb *seen);
extern List *pgd_merged_read(int contract, PgdRange range, const Jsonb *seen);
extern bool pgd_merged_replaceable(const PgdDefinition *definition);
extern List *pgd_merged_frozen(const PgdOrder *order, PgdRange range);
extern void pgd_merged_enter(PgdLedger ledger, const List *found);
extern const PgdRange *pgd_merged_cut(const List *merged, PgdRange range);
extern bool pgd_merged_has(const List *merged, const PgdGranularity *unit,
						   int64 start);
extern void pgd_merged_replaced(int contract, PgdRange range);
extern void pgd_merged_hand_over(int contract, int version);

#endif
