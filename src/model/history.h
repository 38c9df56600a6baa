#ifndef PGD_MODEL_HISTORY_H
#define PGD_MODEL_HISTORY_H

#include "model/definition.h"

extern bool pgd_history_can_copy(const PgdDefinition *from,
								 const PgdDefinition *to);
extern bool pgd_history_in_place(const PgdDefinition *from,
								 const PgdDefinition *to);
extern bool pgd_history_parses_text(const PgdField *old, const PgdField *new);
extern PgdField *pgd_history_source_field(const PgdDefinition *from,
										  const PgdDefinition *to,
										  const PgdField *field);
extern PgdDefinition *pgd_history_with_aliases(const PgdDefinition *revision,
											   const List *revisions);
extern bool pgd_history_same_inputs(const PgdDefinition *from,
									const PgdDefinition *to, const char *name);
extern List *pgd_history_dropped_fields(const PgdDefinition *revision,
										const PgdDefinition *next,
										const PgdDefinition *current);
extern char *pgd_history_archive_name(const PgdDefinition *revision);
extern List *pgd_history_lost_fields(const PgdDefinition *from,
									 const PgdDefinition *to);

#endif
