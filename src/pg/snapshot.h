#ifndef PGD_SNAPSHOT_H
#define PGD_SNAPSHOT_H

#include "storage/itemptr.h"

#include "model/cut.h"

extern void pgd_snapshot_take(PgdCut *cut);
extern bool pgd_snapshot_sees(const PgdCut *cut, TransactionId xmin, Oid relid,
							  ItemPointer tid);

#endif
