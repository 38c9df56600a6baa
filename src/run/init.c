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
	PG_RETURN_INT64((int64) GetSystemIdentifier());
}
