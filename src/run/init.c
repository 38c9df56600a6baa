/*
 * init.c
 *		Start-up.
 *
 * Loaded by a session, the library captures DDL and answers the dry runs.  The
 * workers and all that they share need shared_preload_libraries.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "fmgr.h"

#include "base/compat.h"
#include "pg/version.h"
#include "run/capture.h"
#include "run/guc.h"
#include "run/launcher.h"
#include "run/logins.h"
#include "run/shared.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	pgd_guc_define();
	if (IsBinaryUpgrade)
		return;
	pgd_capture_install();
	pgd_logins_install();
	if (!process_shared_preload_libraries_in_progress)
		return;
	pgd_shared_install();
	pgd_launcher_register();
}

PG_FUNCTION_INFO_V1(pgd_system_id);
Datum
pgd_system_id(PG_FUNCTION_ARGS)
{
	/* Every version's views call this, so it is how they can say that they are stale. */
	if (fcinfo->flinfo->fn_extra == NULL)
		pgd_version_check(WARNING);
	fcinfo->flinfo->fn_extra = fcinfo->flinfo;
	PG_RETURN_INT64((int64) GetSystemIdentifier());
}

PG_FUNCTION_INFO_V1(pgd_has_process);
Datum
pgd_has_process(PG_FUNCTION_ARGS)
{
	if (pgd_shared == NULL)
		PG_RETURN_NULL();

	/* A standby cannot know, and the primary most likely has one. */
	PG_RETURN_BOOL(RecoveryInProgress() ||
				   pgd_shared_has_process(MyDatabaseId, PG_GETARG_INT64(0)));
}
