#ifndef PGD_STAGING_H
#define PGD_STAGING_H

#include "pg/store.h"

/* What a contract has in staging. */
typedef struct PgdHeld
{
	int64 buckets;
	int64 rows;
	int64 bytes;
	PgdRange range;
} PgdHeld;

extern PgdHeld pgd_staging_held(int contract);
extern bool pgd_staging_hold(const PgdContract *contract,
							 const PgdDefinition *wanted, int64 now,
							 int64 limit);
extern bool pgd_staging_freeze(const PgdContract *contract, int64 now);
extern void pgd_staging_discard(int contract, PgdRange range);

#endif
