#ifndef PGD_MODEL_WRITES_H
#define PGD_MODEL_WRITES_H

#include "util/calendar.h"

/* What has happened to the rows of some range of time.  The bits are stored. */
#define PGD_WRITE_INSERTED 0x01 /* or a row's time was moved into it */
#define PGD_WRITE_UPDATED 0x02	/* and the row kept its time */
#define PGD_WRITE_MOVED 0x04	/* an UPDATE took a row from its time */
#define PGD_WRITE_DELETED 0x08
#define PGD_WRITE_REPLACED                                                     \
	0x10 /* as by a rewrite, or a reload in one transaction */
#define PGD_WRITE_UNLOGGED 0x20 /* anything, as no trigger saw it */

/* With these, only a comparison can tell whether rows were lost. */
#define PGD_WRITE_UNKNOWN (PGD_WRITE_REPLACED | PGD_WRITE_UNLOGGED)

typedef struct PgdWritten
{
	PgdRange range;
	int writes; /* 0 if the range is due for another reason */
} PgdWritten;

extern List *pgd_writes_add(List *written, PgdRange range, int writes);
extern int pgd_writes_in(const List *written, PgdRange range);

#endif
