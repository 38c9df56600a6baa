#ifndef PGD_AUDIT_H
#define PGD_AUDIT_H

#include "druid/ask.h"
#include "pg/store.h"

/*
 * One bucket, as both sides have it.  Both tallies have a total for each field.
 */
typedef struct PgdPair
{
	PgdRange range;
	const PgdTally *table;
	const PgdTally *druid;
	bool history; /* the table has lost its rows, or some, to retention */
	bool merged;  /* Druid has rolled it up with its neighbours */
	bool ours;	  /* pg_druid loaded it */
} PgdPair;

typedef struct PgdAudit PgdAudit;

struct PgdAudit
{
	PgdContract *contract;
	PgdPeer peer;
	PgdDefinition *serving;
	PgdDefinition
		*reading;	/* serving, as far as the table can be read for it now */
	bool countable; /* Druid can say how many source rows a bucket has */
	PgdSegments *segments; /* once it runs */
	void (*visit)(PgdAudit *audit, const PgdPair *pair);
	void *arg;
	MemoryContext context; /* the caller's; visits run in one that is reset */
};

extern PgdAudit *pgd_audit_open(PgdContract *contract);
extern PgdField *pgd_audit_add_field(PgdAudit *audit, char *name,
									 PgdColumn *column, const char *aggregator);
extern void pgd_audit_run(PgdAudit *audit, PgdRange range);

#endif
