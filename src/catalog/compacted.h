#ifndef PGD_CATALOG_COMPACTED_H
#define PGD_CATALOG_COMPACTED_H

#include "util/calendar.h"
#include "util/json.h"

extern bool pgd_compacted_learn(int contract, const Jsonb *seen);
extern List *pgd_compacted_read(int contract, PgdRange range,
								const Jsonb *seen);
extern const PgdRange *pgd_compacted_straddling(const List *compacted,
												PgdRange range);
extern bool pgd_compacted_has(const List *compacted, const PgdGranularity *unit,
							  int64 start);
extern void pgd_compacted_replaced(int contract, PgdRange range);
extern void pgd_compacted_hand_over(int contract, int version);

#endif
