#ifndef PGD_LOAD_H
#define PGD_LOAD_H

#include "model/tally.h"

/* A bucket too large for one query is cut into this many slots, and regrouped.
 */
#define PGD_SLOTS 1024

/* Where a task gets its rows. */
typedef enum PgdOrigin
{
	PGD_FROM_TABLE,
	PGD_FROM_NOWHERE, /* it only shows where jdbc_url leads */
	PGD_FROM_DRUID,
	PGD_FROM_FILES
} PgdOrigin;

/* What one query should find of one bucket. */
typedef struct PgdPiece
{
	int64 start;
	int64 least; /* with fewer rows, the load would erase history */
	int64 hash;
} PgdPiece;

/* One query of a task. */
typedef struct PgdPart
{
	int64 since;
	int64 until;
	int low; /* if high is not 0, only rows that hash to these slots */
	int high;
	List *pieces;
} PgdPart;

/* One task: it replaces whole buckets. */
typedef struct PgdLoad
{
	PgdOrigin origin;
	int from_revision; /* whose datasource a copy reads */
	List *tallies;	   /* one for each bucket, in order */
	List *parts;
	List *unconverted; /* names of fields that a copy must leave null */
} PgdLoad;

/* A bucket that is to be loaded. */
typedef struct PgdWork
{
	PgdTally *tally;
	PgdOrigin origin;
	int from_revision;
	int64 least; /* rows that it must still have when Druid reads it */
	bool moving; /* it will probably change during the load */
	bool apart;	 /* rows that need no load lie just before it */
	List *parts; /* if it is too large for one */
} PgdWork;

extern const PgdRecord pgd_load_record;

extern List *pgd_load_cut(const PgdDefinition *definition, const List *work,
						  int64 query_bytes, int64 task_rows);
extern int pgd_load_buckets(const PgdLoad *load);
extern int64 pgd_load_rows(const PgdLoad *load);
extern PgdRange pgd_load_range(const PgdDefinition *definition,
							   const PgdLoad *load);
extern List *pgd_load_intervals(const PgdDefinition *definition,
								const List *tallies);
extern int pgd_load_window(const PgdDefinition *definition);

#endif
