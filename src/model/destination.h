#ifndef PGD_MODEL_DESTINATION_H
#define PGD_MODEL_DESTINATION_H

#include "model/cluster.h"
#include "util/json.h"

extern bool pgd_destination_valid_hosts(const char *typed);
extern void pgd_destination_check(const PgdCluster *cluster, const Jsonb *io);

#endif
