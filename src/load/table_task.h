#ifndef PGD_LOAD_TABLE_TASK_H
#define PGD_LOAD_TABLE_TASK_H

#include "load/task.h"

extern const PgdTaskRoutine pgd_table_task;
extern const PgdTaskRoutine pgd_probe_task;

#endif
