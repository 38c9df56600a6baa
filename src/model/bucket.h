#ifndef PGD_MODEL_BUCKET_H
#define PGD_MODEL_BUCKET_H

#include "model/fingerprint.h"

typedef enum PgdBucketState
{
	PGD_BUCKET_QUEUED,
	PGD_BUCKET_LOADING,
	PGD_BUCKET_VERIFIED,
	PGD_BUCKET_PROVISIONAL, /* loaded while the table was changing */
	PGD_BUCKET_KEPT,		/* Druid has more than the table could give it */
	PGD_BUCKET_EXPIRED,		/* Druid's own rules drop it */
	PGD_BUCKET_ADOPTED,		/* someone else loaded it */
	PGD_BUCKET_EMPTY,		/* it has no files */
	PGD_BUCKET_STREAMED /* a stream has written to it since it was verified */
} PgdBucketState;

/* How the table differs from a kept bucket, if that needs attention. */
typedef enum PgdGap
{
	PGD_GAP_NONE,
	PGD_GAP_GAINED,
	PGD_GAP_THINNED,
	PGD_GAP_EMPTIED,
	PGD_GAP_CHANGED
} PgdGap;

/* What the ledger records about one bucket. */
typedef struct PgdLedgerEntry
{
	int64 start;
	PgdBucketState state;
	PgdGap gap;
	int64 druid_rows;
	int64 source_rows;			 /* when last compared */
	bool exact;					 /* Druid has exactly fingerprint's rows */
	PgdFingerprint *fingerprint; /* of the last load */
	bool foreign;	 /* Druid has rows, and no load of ours wrote them */
	bool stored;	 /* the ledger has a row for it */
	int64 loaded_at; /* by a task of ours; 0 if it never was */
} PgdLedgerEntry;

/* What tells whether rows that a bucket lost were deleted by retention. */
typedef struct PgdRetention
{
	bool mirror;
	bool old;			/* the bucket is older than lookback */
	bool compacted;		/* Druid has rolled it up with its neighbours */
	bool edge;			/* the table has no earlier row */
	bool may_duplicate; /* a stream may bring a row of the table twice */
	bool future;		/* it has yet to begin */
	bool extra_columns; /* adopted segments have a column that loads omit */
} PgdRetention;

/* What is expected of buckets that a stream writes to. */
typedef struct PgdStreamPolicy
{
	bool stream;
	bool captures_table;  /* every record comes from a row of the table */
	bool strict;		  /* a missing row is not waited for */
	bool is_refresh;	  /* the last check's rows have had time to arrive */
	bool mirror;		  /* the table is right, even where it is empty */
	bool distrust_totals; /* equal totals do not verify a streamed bucket */
	int64 closed_until;	  /* rows before this have had time to arrive */
} PgdStreamPolicy;

extern const char *const pgd_bucket_states[];
extern const char *const pgd_bucket_gaps[];

extern bool pgd_bucket_depends_on_edge(const PgdLedgerEntry *entry,
									   const PgdFingerprint *source, bool old);
extern bool pgd_bucket_needs_load(PgdLedgerEntry *entry,
								  const PgdFingerprint *source,
								  PgdRetention retention);
extern void pgd_bucket_reindexed(PgdLedgerEntry *entry,
								 const PgdFingerprint *copied);
extern bool pgd_bucket_left_to_stream(PgdLedgerEntry *entry,
									  const PgdFingerprint *source,
									  const PgdStreamPolicy *policy,
									  bool closed);
extern int64 pgd_bucket_horizon(const PgdSettings *settings, int64 instant);
extern bool pgd_bucket_matches_table(const PgdLedgerEntry *entry);

#endif
