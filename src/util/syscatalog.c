/*
 * syscatalog.c
 *		Reads rows of the system catalogs, with no lock on any user's object.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "util/syscatalog.h"

/*
 * Returns copies of the rows whose attribute, the index's first column, equals
 * value.  Sets *desc if desc is not NULL and there are any.
 */
List *
pgd_syscatalog_scan(Oid catalog, Oid index, int attribute, Oid value,
					TupleDesc *desc)
{
	Relation relation = table_open(catalog, AccessShareLock);
	List *tuples = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, (AttrNumber) attribute, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(value));
	scan = systable_beginscan(relation, index, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		tuples = lappend(tuples, heap_copytuple(tuple));
	systable_endscan(scan);
	if (desc && tuples)
		*desc = CreateTupleDescCopy(RelationGetDescr(relation));
	table_close(relation, AccessShareLock);
	return tuples;
}

/* Returns a text or pg_node_tree attribute, or "" if it is null. */
char *
pgd_syscatalog_text(HeapTuple tuple, TupleDesc desc, int attribute)
{
	bool null;
	Datum tree = heap_getattr(tuple, attribute, desc, &null);

	return null ? "" : TextDatumGetCString(tree);
}
