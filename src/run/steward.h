#ifndef PGD_STEWARD_H
#define PGD_STEWARD_H

#include "run/activity.h"

extern const PgdActivityKind pgd_steward_kind;

#endif
