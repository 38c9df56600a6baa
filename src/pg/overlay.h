#ifndef PGD_OVERLAY_H
#define PGD_OVERLAY_H

#include "pg/source.h"

extern char *pgd_overlay_clock(const PgdDefinition *definition);
extern void pgd_overlay_scan(PgdScan *scan, int contract);

#endif
