#ifndef PGD_SOURCE_SPLIT_H
#define PGD_SOURCE_SPLIT_H

#include "model/task_plan.h"
#include "source/fingerprint_scan.h"

extern List *pgd_split_bucket(const PgdRowSource *rows,
							  const PgdBucketPlan *work, int64 query_bytes);

#endif
