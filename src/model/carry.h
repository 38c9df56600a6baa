#ifndef PGD_CARRY_H
#define PGD_CARRY_H

#include "model/spec.h"

extern const PgdGranularity *pgd_carry_unit(const PgdDefinition *definition);
extern bool pgd_carry_possible(const PgdDefinition *from,
							   const PgdDefinition *to);
extern PgdField *pgd_carry_donor(const PgdDefinition *from,
								 const PgdDefinition *to,
								 const PgdField *field);
extern PgdDefinition *pgd_carry_reading(const PgdDefinition *from,
										const PgdDefinition *to,
										const PgdLoad *load);
extern Jsonb *pgd_carry_strays_query(const PgdDefinition *from,
									 const PgdDefinition *to,
									 const List *intervals);
extern bool pgd_carry_renamed(const PgdDefinition *to, const Jsonb *answer);
extern List *pgd_carry_strays(const PgdDefinition *to, const Jsonb *answer);
extern PgdFeed *pgd_carry_feed(const PgdDefinition *from,
							   const PgdDefinition *to, const PgdLoad *load);
extern List *pgd_carry_lost(const PgdDefinition *from, const PgdDefinition *to);

#endif
