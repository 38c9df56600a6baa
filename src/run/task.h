#ifndef PGD_TASK_H
#define PGD_TASK_H

#include "run/activity.h"

extern const PgdActivityKind pgd_task_kind;

#endif
