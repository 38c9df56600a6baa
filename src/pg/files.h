#ifndef PGD_FILES_H
#define PGD_FILES_H

#include "pg/plan.h"

extern PgdPlan *pgd_files_plan(const PgdOrder *order);
extern PgdLoad *pgd_files_sample(const PgdOrder *order);
extern void pgd_files_hold(const PgdOrder *order);
extern List *pgd_files_lacking(const PgdContract *contract);
extern bool pgd_files_enter(const PgdContract *contract,
							const PgdDefinition *definition,
							const PgdLoad *load, const List *found,
							bool expired, const char *task);
extern bool pgd_files_absent(const PgdContract *contract);

#endif
