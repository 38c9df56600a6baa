#ifndef PGD_EVIDENCE_H
#define PGD_EVIDENCE_H

#include "run/audit.h"

/* The buckets in which something is wrong, and the first example. */
typedef struct PgdSymptom
{
	PgdRange range;
	int buckets;
	char *example;
} PgdSymptom;

/* All that druid_diagnose has looked at. */
typedef struct PgdEvidence
{
	PgdAudit *audit;
	int own_fields; /* the audit's first; then unread columns, then sums */
	PgdSymptom *symptoms; /* for each field */
	PgdSymptom missing;	  /* Druid has fewer rows than the table */
	PgdSymptom misplaced; /* Druid has rows in 1970, and the table has none */
	List *whole;	  /* PgdRanges that the table can load again without loss */
	bool table_began; /* it has had rows, in the walk so far */
	bool druid_began;
	char *time_report; /* what a recent task said about times */
	char *type_report; /* and about values that it could not convert */
} PgdEvidence;

extern PgdEvidence *pgd_evidence_gather(PgdContract *contract);

#endif
