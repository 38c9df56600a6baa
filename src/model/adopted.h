#ifndef PGD_ADOPTED_H
#define PGD_ADOPTED_H

#include "model/definition.h"

extern Jsonb *pgd_adopted_declared(const Jsonb *settings,
								   const PgdField *field);
extern bool pgd_adopted_filters(const PgdDefinition *definition);
extern bool pgd_adopted_comparable(const PgdDefinition *definition);
extern List *pgd_adopted_transformed(const PgdDefinition *definition);
extern bool pgd_adopted_flattens(const PgdDefinition *definition,
								 const char *column);
extern List *pgd_adopted_metrics(const PgdDefinition *definition);
extern List *pgd_adopted_dimensions(const PgdDefinition *definition,
									const List *own);
extern Jsonb *pgd_adopted_patch(const PgdDefinition *definition,
								const char *part, const Jsonb *own);
extern bool pgd_adopted_derived(const PgdDefinition *definition,
								const Jsonb *dimension);
extern bool pgd_adopted_sent_alike(const PgdType *type, const char *declared);
extern List *pgd_adopted_orphan_metrics(const PgdDefinition *definition);
extern List *pgd_adopted_relics(const PgdDefinition *definition, int64 since);
extern char *pgd_adopted_metric_name(const Jsonb *metric);
extern List *pgd_adopted_names(const PgdDefinition *definition);

#endif
