#ifndef PGD_MODEL_BUCKET_CURSOR_H
#define PGD_MODEL_BUCKET_CURSOR_H

#include "nodes/pg_list.h"

#define PGD_CURSOR_LISTS 3

/* Set lists, and leave the rest zero.  Each item begins with its start. */
typedef struct PgdBucketCursor
{
	const List *lists[PGD_CURSOR_LISTS]; /* each in order of time */
	int64 start;						 /* of the current bucket */
	void *items[PGD_CURSOR_LISTS]; /* what each list has for it, or NULL */
	int next[PGD_CURSOR_LISTS];
} PgdBucketCursor;

extern bool pgd_bucket_cursor_next(PgdBucketCursor *cursor);

#endif
