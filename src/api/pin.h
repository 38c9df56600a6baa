#ifndef PGD_API_PIN_H
#define PGD_API_PIN_H

#include "fmgr.h"

#include "catalog/contract.h"

extern Jsonb *pgd_pin_arguments(FunctionCallInfo fcinfo);
extern PgdShape *pgd_pin_source(Oid relid);
extern PgdContract *pgd_pin_create(const Jsonb *given, PgdShape *shape,
								   List *reserved);
extern PgdDefinition *pgd_pin_draft(const Jsonb *given, PgdShape *shape,
									const char *name);

#endif
