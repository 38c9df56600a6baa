#ifndef PGD_LOAD_AUDIT_H
#define PGD_LOAD_AUDIT_H

#include "worker/step.h"

extern void pgd_audit_newest(PgdStep *step, PgdStepFunction next);
extern void pgd_audit_window(PgdStep *step, PgdStepFunction next);
extern bool pgd_audit_trimmed(PgdStep *step, PgdStepFunction next);

#endif
