#ifndef PGD_INPUT_H
#define PGD_INPUT_H

#include "base/json.h"
#include "model/calendar.h"

typedef enum PgdInputKind
{
	PGD_INPUT_TABLE,
	PGD_INPUT_FILES,
	PGD_INPUT_STREAM
} PgdInputKind;

extern PgdInputKind pgd_input_kind(const Jsonb *settings);
extern Jsonb *pgd_input_clean(const Jsonb *given);
extern void pgd_input_check(const Jsonb *settings,
							const PgdGranularity *bucket);
extern Jsonb *pgd_input_without_secrets(const Jsonb *json, List **removed);
extern const PgdGranularity *pgd_input_period(const Jsonb *input);
extern bool pgd_input_parse_interval(const char *text, PgdRange *range);
extern List *pgd_input_intervals(const Jsonb *input);
extern Jsonb *pgd_input_source(const Jsonb *input, PgdRange range,
							   const char *user, const char *password);
extern List *pgd_input_layout(const Jsonb *settings);
extern bool pgd_input_shifted(const Jsonb *before, const Jsonb *after);

#endif
