#ifndef PGD_MODEL_TASK_PLAN_H
#define PGD_MODEL_TASK_PLAN_H

#include "model/fingerprint.h"

/* Rows of one instant are told apart by a key below this. */
#define PGD_KEYS (INT64CONST(1) << 62)

/* Where a task gets its rows. */
typedef enum PgdTaskKind
{
	PGD_TASK_FROM_TABLE,
	PGD_TASK_PROBE, /* it only shows where jdbc_url leads */
	PGD_TASK_FROM_DRUID,
	PGD_TASK_FROM_INPUT
} PgdTaskKind;

/* What one query should find of one bucket. */
typedef struct PgdPartBucket
{
	int64 start;
	int64 least; /* with fewer rows, the load would erase history */
	int64 hash;
	bool recent; /* rows may go, as long as the first one stays */
	int64 first;
} PgdPartBucket;

/* One query of a task. */
typedef struct PgdTaskPart
{
	int64 since;
	int64 until;
	int64 low; /* if high is not 0, only rows with keys from low up to high */
	int64 high;
	int64 skip; /* if take is not 0, only so many of these identical rows */
	int64 take;
	List *buckets;
} PgdTaskPart;

/* One task, which replaces each of its buckets entirely. */
typedef struct PgdTaskPlan
{
	PgdTaskKind kind;
	int from_revision;	/* whose datasource a copy reads */
	List *fingerprints; /* one for each bucket, in order */
	List *parts;
	PgdBoundary *boundary; /* if a stream brings the other rows */
	List *unconverted;	   /* names of fields that a copy must leave null */
	bool unpartitioned;	   /* Druid found no rows for range partitioning */
} PgdTaskPlan;

/* A bucket that is to be loaded. */
typedef struct PgdBucketPlan
{
	PgdFingerprint *fingerprint;
	PgdTaskKind kind;
	int from_revision;
	int64 least;	/* rows that it must still have when Druid reads it */
	bool recent;	/* a delete in it is a correction, unless it is retention */
	bool changing;	/* it will probably change during the load */
	bool after_gap; /* rows that need no load lie just before it */
	List *parts;	/* if it is too large for one */
} PgdBucketPlan;

extern const PgdRecord pgd_task_plan_record;

extern List *pgd_task_plan_group(const PgdDefinition *definition,
								 const List *work, int64 query_bytes,
								 int64 task_rows, int max_tasks);
extern int64 pgd_task_plan_key(uint64 row_hash);
extern bool pgd_task_plan_takes(const PgdTaskPart *part, uint64 row_hash,
								int64 *seen);
extern bool pgd_task_plan_shrank(const PgdPartBucket *part_bucket, int64 rows,
								 int64 first);
extern int pgd_task_plan_buckets(const PgdTaskPlan *task_plan);
extern int64 pgd_task_plan_rows(const PgdTaskPlan *task_plan);
extern PgdRange pgd_task_plan_range(const PgdDefinition *definition,
									const PgdTaskPlan *task_plan);
extern List *pgd_task_plan_intervals(const PgdDefinition *definition,
									 const List *fingerprints);
extern int pgd_task_plan_window(const PgdDefinition *definition);

#endif
