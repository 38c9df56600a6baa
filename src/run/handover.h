#ifndef PGD_HANDOVER_H
#define PGD_HANDOVER_H

#include "pg/plan.h"
#include "pg/queue.h"

/* A steward wakes the job that waits for it; this is in case it does not. */
#define PGD_STEWARD_WAIT_MS 10000

extern bool pgd_handover_begin(const PgdJob *job, const PgdContract *contract);
extern const PgdDefinition *pgd_handover_streamed(const PgdContract *contract);
extern PgdPlan *pgd_handover_plan(const PgdJob *job, PgdOrder *order,
								  PgdDefinition *definition);
extern bool pgd_handover_end(const PgdJob *job, const PgdContract *contract);
extern void pgd_handover_flowing(const PgdContract *contract);

#endif
