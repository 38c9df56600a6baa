#ifndef PGD_DESTINATION_H
#define PGD_DESTINATION_H

#include "base/json.h"
#include "model/cluster.h"

extern bool pgd_destination_valid_hosts(const char *typed);
extern void pgd_destination_check(const PgdCluster *cluster, const Jsonb *io);

#endif
