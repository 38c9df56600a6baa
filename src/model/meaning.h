#ifndef PGD_MEANING_H
#define PGD_MEANING_H

#include "model/foreign.h"

extern const char *pgd_meaning_coercion(const PgdType *type, const char *stored,
										bool *lossy);
extern char *pgd_meaning_time_fault(const char *format, const List *samples,
									const char **fitting);
extern List *pgd_meaning_check(const PgdForeign *spec, const PgdShape *shape,
							   const List *time_samples);

#endif
