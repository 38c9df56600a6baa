#ifndef PGD_WORKER_LOGINS_H
#define PGD_WORKER_LOGINS_H

#include "datatype/timestamp.h"

#include "model/cluster.h"

extern void pgd_logins_install(void);
extern void pgd_logins_limit_session(void);
extern void pgd_logins_note_read(const char *role);
extern char *pgd_logins_refusal(const PgdCluster *cluster, TimestampTz since,
								bool *certain);

#endif
