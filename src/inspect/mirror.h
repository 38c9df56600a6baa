#ifndef PGD_INSPECT_MIRROR_H
#define PGD_INSPECT_MIRROR_H

#include "catalog/contract.h"

extern int64 pgd_mirror_erases(const PgdContract *contract, bool scan);

#endif
