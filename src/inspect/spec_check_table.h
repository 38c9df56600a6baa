#ifndef PGD_INSPECT_SPEC_CHECK_TABLE_H
#define PGD_INSPECT_SPEC_CHECK_TABLE_H

#include "druid/spec_parse.h"

extern const char *pgd_spec_coercion(const PgdType *type, const char *stored,
									 bool *lossy);
extern char *pgd_spec_time_fault(const char *format, const List *samples,
								 const char **fitting);
extern List *pgd_spec_check_table(const PgdParsedSpec *spec,
								  const PgdShape *shape,
								  const List *time_samples);

#endif
