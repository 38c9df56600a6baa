/*
 * writes.c
 *		Lists of PgdWritten, which may overlap and are in no order.
 */
#include "postgres.h"

#include "model/writes.h"
#include "util/compat.h"

List *
pgd_writes_add(List *written, PgdRange range, int writes)
{
	PgdWritten *one = palloc(sizeof(PgdWritten));

	*one = (PgdWritten){range, writes};
	return lappend(written, one);
}

/* All that has happened to any part of a range. */
int
pgd_writes_in(const List *written, PgdRange range)
{
	int writes = 0;

	foreach_ptr(PgdWritten, one, written)
		if (one->range.since < range.until && one->range.until > range.since)
			writes |= one->writes;
	return writes;
}
