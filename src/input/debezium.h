#ifndef PGD_INPUT_DEBEZIUM_H
#define PGD_INPUT_DEBEZIUM_H

#include "model/input.h"

extern const PgdInputRoutine pgd_debezium_input;

#endif
