#ifndef PGD_SOURCE_SNAPSHOT_H
#define PGD_SOURCE_SNAPSHOT_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "model/boundary.h"

/* Keeps the table of a scan's last row open for the next. */
typedef struct PgdRowFinder
{
	MemoryContext context;
	Relation table;
	TupleTableSlot *slot;
} PgdRowFinder;

extern void pgd_snapshot_take(PgdBoundary *boundary);
extern bool pgd_snapshot_sees(PgdRowFinder *finder, const PgdBoundary *boundary,
							  Oid relid, ItemPointer tid, int64 instant,
							  bool *updated);
extern void pgd_snapshot_release(PgdRowFinder *finder);

#endif
