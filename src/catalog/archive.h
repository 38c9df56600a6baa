#ifndef PGD_CATALOG_ARCHIVE_H
#define PGD_CATALOG_ARCHIVE_H

#include "util/calendar.h"

extern bool pgd_archive_has(int contract, int revision, int64 start);
extern void pgd_archive_add(int contract, int revision, int64 start,
							const char *datasource);

#endif
