#ifndef PGD_DRUID_SPEC_CHECK_H
#define PGD_DRUID_SPEC_CHECK_H

#include "druid/spec_parse.h"

extern List *pgd_spec_check(const PgdParsedSpec *spec);
extern List *pgd_spec_check_tuning(const Jsonb *tuning);
extern void pgd_spec_require_valid(const PgdParsedSpec *spec,
								   const char *whose);

#endif
