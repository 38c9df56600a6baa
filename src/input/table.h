#ifndef PGD_INPUT_TABLE_H
#define PGD_INPUT_TABLE_H

#include "model/input.h"

extern const PgdInputRoutine pgd_table_input;
extern bool pgd_table_always(const PgdDefinition *definition);

#endif
