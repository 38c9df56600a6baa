#ifndef PGD_CHANGELOG_FOLLOW_H
#define PGD_CHANGELOG_FOLLOW_H

#include "model/definition.h"
#include "model/writes.h"

extern bool pgd_follow_tables(int contract, const PgdDefinition *definition,
							  Oid *after, bool *logged);
extern void pgd_follow_drop_retired(void);
extern List *pgd_follow_written(int contract, const PgdDefinition *definition);

#endif
