#ifndef PGD_WEBHOOK_H
#define PGD_WEBHOOK_H

#include "run/activity.h"

extern const PgdActivityKind pgd_webhook_kind;

#endif
