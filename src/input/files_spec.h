#ifndef PGD_INPUT_FILES_SPEC_H
#define PGD_INPUT_FILES_SPEC_H

#include "druid/spec.h"

extern PgdInputSpec *pgd_files_spec(const PgdDefinition *definition,
									const PgdTaskPlan *task_plan);

#endif
