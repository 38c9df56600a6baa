#ifndef PGD_UTIL_GUC_H
#define PGD_UTIL_GUC_H

#define PGD_MAX_WORKERS 32

extern bool pgd_guc_worker;
extern int pgd_guc_max_workers;
extern int pgd_guc_max_tasks;
extern int pgd_guc_request_timeout; /* ms */
extern int pgd_guc_task_timeout;	/* ms */
extern int pgd_guc_task_rows;
extern int pgd_guc_query_size;	  /* kB */
extern int pgd_guc_staging_limit; /* kB */

extern void pgd_guc_define(void);

#endif
