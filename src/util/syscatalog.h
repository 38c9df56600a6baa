#ifndef PGD_UTIL_SYSCATALOG_H
#define PGD_UTIL_SYSCATALOG_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "nodes/pg_list.h"

extern List *pgd_syscatalog_scan(Oid catalog, Oid index, int attribute,
								 Oid value, TupleDesc *desc);
extern char *pgd_syscatalog_text(HeapTuple tuple, TupleDesc desc,
								 int attribute);

#endif
