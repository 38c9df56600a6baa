#ifndef PGD_SOURCE_DEPENDENCIES_H
#define PGD_SOURCE_DEPENDENCIES_H

#include "access/htup.h"
#include "access/tupdesc.h"

#include "model/shape.h"

/* Collects dependencies, and the OIDs of the objects that they come from. */
typedef struct PgdDependencies
{
	List *dependencies;
	List **watched;
} PgdDependencies;

extern void pgd_dependencies_add(PgdDependencies *into, PgdDependencyKind kind,
								 char *key, char *value, char *what);
extern char *pgd_dependencies_digest(const char *tree);
extern void pgd_dependencies_of_check(PgdDependencies *into, HeapTuple tuple,
									  TupleDesc desc);
extern void pgd_dependencies_of_type(PgdDependencies *into, Oid type);
extern void pgd_dependencies_of_foreign_column(PgdDependencies *into, Oid relid,
											   int attnum);
extern void pgd_dependencies_of_table(PgdDependencies *into, Oid relid);
extern void pgd_dependencies_of_view(PgdDependencies *into, Oid relid,
									 const List *columns);
extern struct Query *pgd_dependencies_view_query(Oid relid, Oid *rule);

#endif
