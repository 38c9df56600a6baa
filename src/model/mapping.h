#ifndef PGD_MAPPING_H
#define PGD_MAPPING_H

#include "model/definition.h"

extern void pgd_mapping_resolve(PgdDefinition *definition);
extern PgdEncoding pgd_mapping_encoding(const PgdType *type, bool from_table);
extern char *pgd_mapping_why_left_out(const PgdDefinition *definition,
									  const PgdColumn *column, bool *refused);
extern const char *pgd_mapping_unstreamable(const PgdDefinition *definition,
											const PgdColumn *column);
extern PgdProblem *pgd_mapping_orphan(const PgdDefinition *definition);

#endif
