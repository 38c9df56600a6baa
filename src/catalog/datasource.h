#ifndef PGD_CATALOG_DATASOURCE_H
#define PGD_CATALOG_DATASOURCE_H

#include "catalog/contract.h"

extern PgdProblem *pgd_datasource_claim(const PgdContract *contract,
										const char *datasource);

#endif
