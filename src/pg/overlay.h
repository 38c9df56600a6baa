#ifndef PGD_OVERLAY_H
#define PGD_OVERLAY_H

#include "pg/source.h"

extern char *pgd_overlay_clock(const PgdDefinition *definition);
extern char *pgd_overlay_row(const PgdShape *shape);
extern void pgd_overlay_scan(PgdScan *scan, int contract);

#endif
