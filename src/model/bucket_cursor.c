/*
 * bucket_cursor.c
 *		Walks lists of ledger entries and of fingerprints side by side.
 */
#include "postgres.h"

#include "model/bucket.h"
#include "model/bucket_cursor.h"

StaticAssertDecl(offsetof(PgdLedgerEntry, start) == 0 &&
					 offsetof(PgdFingerprint, start) == 0,
				 "start must be the first member");

static int64 *
peek(const PgdBucketCursor *cursor, int list)
{
	return cursor->next[list] < list_length(cursor->lists[list])
			   ? list_nth(cursor->lists[list], cursor->next[list])
			   : NULL;
}

/* Moves to the next bucket in any of the lists.  False if there is none. */
bool
pgd_bucket_cursor_next(PgdBucketCursor *cursor)
{
	cursor->start = PG_INT64_MAX;
	for (int i = 0; i < PGD_CURSOR_LISTS; i++)
		if (peek(cursor, i))
			cursor->start = Min(cursor->start, *peek(cursor, i));
	for (int i = 0; i < PGD_CURSOR_LISTS; i++)
	{
		int64 *item = peek(cursor, i);

		cursor->items[i] = item && *item == cursor->start ? item : NULL;
		cursor->next[i] += cursor->items[i] != NULL;
	}
	return cursor->start != PG_INT64_MAX;
}
