#ifndef PGD_INSPECT_ADOPT_INPUTS_H
#define PGD_INSPECT_ADOPT_INPUTS_H

#include "druid/sync.h"

extern Jsonb *pgd_infer_inputs(PgdSyncClient client,
							   const PgdDefinition *draft);

#endif
