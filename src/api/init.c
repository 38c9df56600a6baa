/*
 * init.c
 *		Library start-up, and two functions that the views call.
 *
 * Loaded by a session, the library captures DDL and answers the dry runs.  The
 * workers and all that they share need shared_preload_libraries.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "fmgr.h"

#include "catalog/extension.h"
#include "changelog/writer.h"
#include "ddl/hooks.h"
#include "load/cleanup.h"
#include "load/intake.h"
#include "load/job.h"
#include "load/task.h"
#include "stream/supervisor.h"
#include "util/compat.h"
#include "worker/launcher.h"
#include "worker/logins.h"
#include "worker/shmem.h"
#include "worker/webhook.h"
#include "worker/worker.h"

PG_MODULE_MAGIC;

static const PgdWorkKind *const work_kinds[] = {&pgd_intake_work,
												&pgd_job_work,
												&pgd_task_work,
												&pgd_stream_work,
												&pgd_webhook_work,
												&pgd_cleanup_work,
												NULL};

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	pgd_guc_define();
	if (IsBinaryUpgrade)
		return;
	pgd_hooks_install();
	pgd_writer_install();
	pgd_logins_install();
	if (!process_shared_preload_libraries_in_progress)
		return;
	pgd_shmem_install();
	pgd_worker_set_kinds(work_kinds, &pgd_scan_work);
	pgd_launcher_register();
}

PG_FUNCTION_INFO_V1(pgd_system_id);
Datum
pgd_system_id(PG_FUNCTION_ARGS)
{
	/* The views of every version call this, so warn here if they are stale. */
	if (fcinfo->flinfo->fn_extra == NULL)
		pgd_extension_check_version(WARNING);
	fcinfo->flinfo->fn_extra = fcinfo->flinfo;
	PG_RETURN_INT64((int64) GetSystemIdentifier());
}

PG_FUNCTION_INFO_V1(pgd_has_process);
Datum
pgd_has_process(PG_FUNCTION_ARGS)
{
	if (pgd_shmem == NULL)
		PG_RETURN_NULL();

	/* A standby cannot know, and the primary most likely has one. */
	PG_RETURN_BOOL(RecoveryInProgress() ||
				   pgd_shmem_has_process(MyDatabaseId, PG_GETARG_INT64(0)));
}
