#ifndef PGD_CHANGELOG_TABLES_H
#define PGD_CHANGELOG_TABLES_H

#include "catalog/change_log.h"
#include "model/definition.h"

extern bool pgd_tables_find(int contract, const PgdDefinition *definition,
							List **tables);

#endif
