#ifndef PGD_INPUT_STREAM_H
#define PGD_INPUT_STREAM_H

#include "load/input.h"
#include "model/input.h"

extern const PgdInputRoutine pgd_json_stream_input;
extern const PgdInputRoutine pgd_adopted_stream_input;
extern const PgdLoadRoutine pgd_stream_load_routine;
extern void pgd_stream_check_fields(PgdDefinition *definition);

#endif
