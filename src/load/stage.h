#ifndef PGD_LOAD_STAGE_H
#define PGD_LOAD_STAGE_H

#include "catalog/contract.h"

extern bool pgd_stage_rows(const PgdContract *contract,
						   const PgdDefinition *wanted, int64 now, int64 limit);
extern bool pgd_stage_freeze(const PgdContract *contract, int64 now);

#endif
