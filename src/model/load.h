#ifndef PGD_LOAD_H
#define PGD_LOAD_H

#include "model/tally.h"

/* Rows of one instant are told apart by a key below this. */
#define PGD_KEYS (INT64CONST(1) << 62)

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
	bool recent; /* rows may go, as long as the first one stays */
	int64 first;
} PgdPiece;

/* One query of a task. */
typedef struct PgdPart
{
	int64 since;
	int64 until;
	int64 low; /* if high is not 0, only rows with keys from low up to high */
	int64 high;
	int64 skip; /* if take is not 0, only so many of these identical rows */
	int64 take;
	List *pieces;
} PgdPart;

/* One task: it replaces whole buckets. */
typedef struct PgdLoad
{
	PgdOrigin origin;
	int from_revision; /* whose datasource a copy reads */
	List *tallies;	   /* one for each bucket, in order */
	List *parts;
	PgdCut *cut;		/* if a stream brings the other rows */
	List *unconverted;	/* names of fields that a copy must leave null */
	bool unpartitioned; /* Druid found no rows to cut ranges by */
} PgdLoad;

/* A bucket that is to be loaded. */
typedef struct PgdWork
{
	PgdTally *tally;
	PgdOrigin origin;
	int from_revision;
	int64 least; /* rows that it must still have when Druid reads it */
	bool recent; /* a delete in it is a correction, unless it is retention */
	bool moving; /* it will probably change during the load */
	bool apart;	 /* rows that need no load lie just before it */
	List *parts; /* if it is too large for one */
} PgdWork;

extern const PgdRecord pgd_load_record;

extern List *pgd_load_cut(const PgdDefinition *definition, const List *work,
						  int64 query_bytes, int64 task_rows, int max_tasks);
extern int64 pgd_load_key(uint64 row_hash);
extern bool pgd_load_takes(const PgdPart *part, uint64 row_hash, int64 *seen);
extern bool pgd_load_shrank(const PgdPiece *piece, int64 rows, int64 first);
extern int pgd_load_buckets(const PgdLoad *load);
extern int64 pgd_load_rows(const PgdLoad *load);
extern PgdRange pgd_load_range(const PgdDefinition *definition,
							   const PgdLoad *load);
extern List *pgd_load_intervals(const PgdDefinition *definition,
								const List *tallies);
extern int pgd_load_window(const PgdDefinition *definition);

#endif
