/*
 * guc.c
 *		The pg_druid.* settings.  All of them can be changed by a reload.
 */
#include "postgres.h"

#include <limits.h>

#include "util/compat.h"
#include "util/guc.h"

bool pgd_guc_worker = true;
int pgd_guc_max_workers = 2;
int pgd_guc_max_tasks = 4;
int pgd_guc_request_timeout = 30 * 1000;
int pgd_guc_task_timeout = 60 * 60 * 1000;
int pgd_guc_task_rows = 2500000;
int pgd_guc_query_size = 64 * 1024;
int pgd_guc_staging_limit = 1024 * 1024;

static void
define_int(const char *name, const char *description, int *variable, int max,
		   int flags)
{
	DefineCustomIntVariable(name, description, NULL, variable, *variable, 1,
							max, PGC_SIGHUP, flags, NULL, NULL, NULL);
}

void
pgd_guc_define(void)
{
	DefineCustomBoolVariable(
		"pg_druid.worker", "Runs the queued jobs.",
		"When off, druid_evolve still accepts changes, and their jobs wait.",
		&pgd_guc_worker, true, PGC_SUSET, 0, NULL, NULL, NULL);
	define_int(
		"pg_druid.max_workers",
		"Databases that are served at once, and long scans that run at once.",
		&pgd_guc_max_workers, PGD_MAX_WORKERS, 0);
	define_int("pg_druid.max_tasks",
			   "Tasks that a database has on one server at once.",
			   &pgd_guc_max_tasks, 64, 0);
	define_int("pg_druid.request_timeout",
			   "How long to wait for an answer from Druid.",
			   &pgd_guc_request_timeout, INT_MAX / 10, GUC_UNIT_MS);
	define_int("pg_druid.task_timeout",
			   "How long a task may take, from being sent to being verified.",
			   &pgd_guc_task_timeout, INT_MAX, GUC_UNIT_MS);
	define_int("pg_druid.task_rows",
			   "The most rows that are grouped into one task.",
			   &pgd_guc_task_rows, INT_MAX, 0);
	define_int("pg_druid.query_size",
			   "Druid's heap that one query of a task may fill.",
			   &pgd_guc_query_size, INT_MAX, GUC_UNIT_KB);
	define_int("pg_druid.staging_limit",
			   "Size of the rows that one quarantined contract may hold.",
			   &pgd_guc_staging_limit, INT_MAX, GUC_UNIT_KB);
	MarkGUCPrefixReserved("pg_druid");
}
