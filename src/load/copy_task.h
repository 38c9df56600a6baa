#ifndef PGD_LOAD_COPY_TASK_H
#define PGD_LOAD_COPY_TASK_H

#include "load/task.h"

extern const PgdTaskRoutine pgd_copy_task;

#endif
