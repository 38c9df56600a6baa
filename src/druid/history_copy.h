#ifndef PGD_DRUID_HISTORY_COPY_H
#define PGD_DRUID_HISTORY_COPY_H

#include "druid/spec.h"

extern Jsonb *pgd_history_totals_query(const PgdDefinition *from,
									   const PgdDefinition *to,
									   const PgdTaskPlan *task_plan,
									   const List *intervals);
extern Jsonb *pgd_history_unconvertible_query(const PgdDefinition *from,
											  const PgdDefinition *to,
											  const List *intervals);
extern List *pgd_history_unconvertible(const PgdDefinition *to,
									   const Jsonb *answer);
extern PgdInputSpec *pgd_history_copy_spec(const PgdDefinition *from,
										   const PgdDefinition *to,
										   const PgdTaskPlan *task_plan);

#endif
