#ifndef PGD_INSPECT_SYMPTOMS_H
#define PGD_INSPECT_SYMPTOMS_H

#include "inspect/compare.h"

/* The buckets in which something is wrong, and the first example. */
typedef struct PgdSymptom
{
	PgdRange range;
	int buckets;
	char *example;
} PgdSymptom;

/* The evidence that druid_diagnose reports on. */
typedef struct PgdDiagnosis
{
	PgdComparison *comparison;
	int own_fields;		  /* the contract's; unread columns and sums follow */
	PgdSymptom *symptoms; /* for each field */
	PgdSymptom missing;	  /* Druid has fewer rows than the table */
	PgdSymptom misplaced; /* Druid has rows in 1970, and the table has none */
	List *reloadable; /* PgdRanges that the table can load again without loss */
	bool table_began; /* a bucket visited so far had rows */
	bool druid_began;
	char *time_report; /* what a recent task said about times */
	char *type_report; /* and about values that it could not convert */
} PgdDiagnosis;

extern PgdDiagnosis *pgd_symptoms_collect(PgdContract *contract);

#endif
