#ifndef PGD_INSPECT_COMPARE_H
#define PGD_INSPECT_COMPARE_H

#include "catalog/contract.h"
#include "druid/sync.h"
#include "model/fingerprint.h"

/* One bucket on both sides.  Each fingerprint has a total for each field. */
typedef struct PgdBucketPair
{
	PgdRange range;
	const PgdFingerprint *table;
	const PgdFingerprint *druid;
	bool history;	/* the table has lost its rows, or some, to retention */
	bool compacted; /* Druid has rolled it up with its neighbours */
	bool
		rounded; /* Druid has rounded its times further than the contract does */
	bool ours;	 /* pg_druid loaded it */
} PgdBucketPair;

typedef struct PgdComparison PgdComparison;

struct PgdComparison
{
	PgdContract *contract;
	PgdSyncClient client;
	PgdDefinition *serving;
	PgdDefinition *reading; /* serving, applied to the current table */
	bool countable;		   /* Druid can say how many source rows a bucket has */
	PgdSegments *segments; /* set by pgd_comparison_run() */
	void (*visit)(PgdComparison *comparison, const PgdBucketPair *pair);
	void *arg;
	MemoryContext context; /* the caller's; visits run in one that is reset */
};

extern PgdComparison *pgd_comparison_open(PgdContract *contract);
extern PgdField *pgd_comparison_add_field(PgdComparison *comparison, char *name,
										  PgdColumn *column,
										  const char *aggregator);
extern void pgd_comparison_run(PgdComparison *comparison, PgdRange range);

#endif
