/*
 * version.c
 *		Compares the installed version of the extension with the library's.
 *
 * A restart brings a new library to every database at once, and each is updated
 * later.  Until then its worker sends nothing and its functions refuse.  DDL is
 * still followed, as a USING clause cannot be seen afterwards; that code uses
 * only what every version's tables have.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_extension.h"
#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "pg/facts.h"
#include "pg/version.h"

/* NULL if the extension is not installed. */
static char *
installed_version(void)
{
	TupleDesc desc = NULL;
	List *rows = pgd_facts_scan(ExtensionRelationId, ExtensionOidIndexId,
								Anum_pg_extension_oid,
								get_extension_oid("pg_druid", true), &desc);

	return rows ? pgd_facts_tree(linitial(rows), desc,
								 Anum_pg_extension_extversion)
				: NULL;
}

/*
 * True unless another version is installed, which is then reported at elevel.
 * Needs a transaction.
 */
bool
pgd_version_check(int elevel)
{
	char *installed = installed_version();

	if (installed == NULL || strcmp(installed, PGD_VERSION) == 0)
		return true;
	ereport(
		elevel,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg(
			 "database \"%s\" has pg_druid %s installed, but the library is version %s",
			 get_database_name(MyDatabaseId), installed, PGD_VERSION),
		 errdetail(
			 "Nothing is sent to Druid until they match. Changes to tables are still recorded."),
		 errhint(
			 "Run ALTER EXTENSION pg_druid UPDATE in this database. If the library is the older one, install the newer and restart.")));
	return false;
}
