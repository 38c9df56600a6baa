#ifndef PGD_CATALOG_STAGING_H
#define PGD_CATALOG_STAGING_H

#include "model/fingerprint.h"

/* What a contract has in staging. */
typedef struct PgdStagingSize
{
	int64 buckets;
	int64 rows;
	int64 bytes;
	PgdRange range;
} PgdStagingSize;

/* A row of druid.staged_bucket. */
typedef struct PgdStagedBucket
{
	PgdFingerprint *fingerprint;
	const PgdGranularity *unit;
	Jsonb *time_key; /* how its rows' times were read */
	int64 bytes;
	bool frozen; /* the table has lost some of its rows */
} PgdStagedBucket;

extern PgdStagingSize pgd_staging_size(int contract);
extern void pgd_staging_discard(int contract, PgdRange range);
extern List *pgd_staging_read(int contract, PgdRange range);
extern void pgd_staging_write(int contract, const PgdStagedBucket *bucket);
extern int64 pgd_staging_add_batch(int contract, int64 start,
								   const PgdShape *shape, const char *rows);
extern Jsonb *pgd_staging_next_batch(int contract, int64 start, int64 *id,
									 PgdShape **shape);
extern void pgd_staging_drop_batches(int contract, int64 start, int64 from,
									 int64 below);
extern int64 pgd_staging_rows_beyond(int contract, Oid relid);

#endif
