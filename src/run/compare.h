#ifndef PGD_COMPARE_H
#define PGD_COMPARE_H

#include "pg/plan.h"
#include "pg/queue.h"

extern PgdOrder pgd_compare_order(const PgdContract *contract,
								  const PgdDefinition *definition,
								  PgdRange range, bool mirror);
extern PgdRange pgd_compare_range(const PgdJob *job,
								  const PgdContract *contract);
extern void pgd_compare(const PgdJob *job);

#endif
