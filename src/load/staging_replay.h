#ifndef PGD_LOAD_STAGING_REPLAY_H
#define PGD_LOAD_STAGING_REPLAY_H

#include "source/scan.h"

extern Jsonb *pgd_replay_time_key(const PgdDefinition *definition);
extern char *pgd_replay_row(const PgdShape *shape);
extern void pgd_replay_scan(PgdScan *scan, int contract);

#endif
