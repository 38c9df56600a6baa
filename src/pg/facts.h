#ifndef PGD_FACTS_H
#define PGD_FACTS_H

#include "access/htup.h"
#include "access/tupdesc.h"

#include "model/shape.h"

/* Collects facts, and the OIDs of the objects that they come from. */
typedef struct PgdFacts
{
	List *facts;
	List **watched;
} PgdFacts;

extern List *pgd_facts_scan(Oid catalog, Oid index, int attribute, Oid value,
							TupleDesc *desc);
extern void pgd_facts_add(PgdFacts *into, PgdFactKind kind, char *key,
						  char *value, char *what);
extern char *pgd_facts_digest(const char *tree);
extern char *pgd_facts_tree(HeapTuple tuple, TupleDesc desc, int attribute);
extern void pgd_facts_of_check(PgdFacts *into, HeapTuple tuple, TupleDesc desc);
extern void pgd_facts_of_type(PgdFacts *into, Oid type);
extern void pgd_facts_of_table(PgdFacts *into, Oid relid);
extern void pgd_facts_of_foreign_column(PgdFacts *into, Oid relid, int attnum);
extern void pgd_facts_of_view(PgdFacts *into, Oid relid, const List *columns);

#endif
