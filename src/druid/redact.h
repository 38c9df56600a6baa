#ifndef PGD_DRUID_REDACT_H
#define PGD_DRUID_REDACT_H

#include "nodes/pg_list.h"

extern char *pgd_redact_mask(const char *text, const List *secrets);
extern char *pgd_redact_quote(const char *text, const List *secrets);

#endif
