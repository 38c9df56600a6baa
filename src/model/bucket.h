#ifndef PGD_BUCKET_H
#define PGD_BUCKET_H

#include "model/tally.h"

typedef enum PgdBucketState
{
	PGD_BUCKET_QUEUED,
	PGD_BUCKET_LOADING,
	PGD_BUCKET_VERIFIED,
	PGD_BUCKET_PROVISIONAL, /* loaded while the table moved */
	PGD_BUCKET_KEPT,		/* Druid has more than the table could give it */
	PGD_BUCKET_EXPIRED,		/* Druid's own rules drop it */
	PGD_BUCKET_ADOPTED,		/* someone else loaded it */
	PGD_BUCKET_EMPTY,		/* it has no files */
	PGD_BUCKET_STREAMED /* a stream has written to it since it was last proven */
} PgdBucketState;

/* How the table differs from a kept bucket, where someone should look. */
typedef enum PgdGap
{
	PGD_GAP_NONE,
	PGD_GAP_GAINED,
	PGD_GAP_THINNED,
	PGD_GAP_EMPTIED,
	PGD_GAP_CHANGED
} PgdGap;

/* A line of the ledger. */
typedef struct PgdEntry
{
	int64 start;
	PgdBucketState state;
	PgdGap gap;
	int64 druid_rows;
	int64 source_rows; /* when last compared */
	bool exact;		   /* Druid holds the very rows of tally */
	PgdTally *tally;   /* of the last load */
	bool foreign;	   /* Druid has rows, and no load of ours wrote them */
} PgdEntry;

typedef struct PgdKeeping
{
	bool mirror;
	bool old;	  /* the bucket is older than lookback */
	bool merged;  /* Druid has rolled it up with its neighbours */
	bool edge;	  /* the table has no earlier row */
	bool doubles; /* a stream may bring a row of the table twice */
	bool future;  /* it has yet to begin */
	bool relics;  /* a foreign bucket has a column that loads do not fill */
} PgdKeeping;

/* What is expected of buckets that a stream writes to. */
typedef struct PgdFlow
{
	bool stream;
	bool debezium; /* every record comes from a row of the table */
	bool strict;   /* no row is to be waited for */
	bool
		watching; /* the last such look was long enough ago for its rows to arrive */
	bool erasing;		/* the table is right, even where it is empty */
	bool doubting;		/* equal totals prove nothing of what it has written */
	int64 closed_until; /* rows before this have had time to arrive */
} PgdFlow;

extern const char *const pgd_bucket_states[];
extern const char *const pgd_bucket_gaps[];

extern bool pgd_bucket_minds_edge(const PgdEntry *entry, const PgdTally *source,
								  bool old);
extern bool pgd_bucket_judge(PgdEntry *entry, const PgdTally *source,
							 PgdKeeping keeping);
extern void pgd_bucket_reindexed(PgdEntry *entry, const PgdTally *copied);
extern bool pgd_bucket_flows(PgdEntry *entry, const PgdTally *source,
							 const PgdFlow *flow, bool closed);
extern int64 pgd_bucket_horizon(const Jsonb *settings, int64 instant);
extern bool pgd_bucket_is_whole(const PgdEntry *entry);

#endif
