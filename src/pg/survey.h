#ifndef PGD_SURVEY_H
#define PGD_SURVEY_H

#include "model/load.h"
#include "pg/source.h"

/* Feeds a scan: from the source, or from somewhere that stands in for it. */
typedef void (*PgdReader)(PgdScan *scan, int contract);

/* Whose rows, and from where. */
typedef struct PgdRows
{
	const PgdDefinition *definition;
	const List *fields;
	PgdReader reader; /* NULL for the source */
	int contract;
} PgdRows;

typedef struct PgdSurvey
{
	List *tallies;	/* of the buckets that have rows, in order */
	int64 until;	/* lower than asked, if there were too many buckets */
	int64 timeless; /* -1 if the range had an end, and these were not counted */
} PgdSurvey;

extern PgdScan *pgd_survey_visit(const PgdRows *rows, PgdRange range,
								 PgdRowVisitor visit, void *arg);
extern PgdSurvey *pgd_survey(const PgdRows *rows, PgdRange range);
extern List *pgd_survey_split(const PgdRows *rows, const PgdWork *work,
							  int64 query_bytes);

#endif
