#ifndef PGD_SEND_H
#define PGD_SEND_H

#include "run/errand.h"

extern Jsonb *pgd_send_spec(const PgdContract *contract,
							const PgdDefinition *definition,
							const PgdTask *task, const PgdCluster *cluster,
							const char *token);
extern void pgd_send(PgdErrand *errand);

#endif
