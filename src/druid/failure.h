#ifndef PGD_FAILURE_H
#define PGD_FAILURE_H

#include "base/compat.h"

/* What druid.read() says, and is known by when it comes back from Druid. */
#define PGD_READ_UNKNOWN "no running job has this token"
#define PGD_READ_BEHIND "this standby has not yet replayed the job"
#define PGD_READ_MISFIT "the source changed after the job was planned"
#define PGD_READ_SHRANK "the source lost rows after the job was planned"

extern char *pgd_failure_cause(const char *trace, const List *secrets);
pg_noreturn extern void pgd_failure_raise(const char *context,
										  const char *trace,
										  const List *secrets, int otherwise);

#endif
