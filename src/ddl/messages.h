#ifndef PGD_DDL_MESSAGES_H
#define PGD_DDL_MESSAGES_H

#include "catalog/contract.h"
#include "model/classify.h"

extern char *pgd_messages_call(const char *function,
							   const PgdContract *contract);
extern char *pgd_messages_breaking(const List *changes);
extern bool pgd_messages_auto_versions(const PgdContract *contract,
									   const PgdDefinition *wanted);
extern char *pgd_messages_action(const PgdContract *contract,
								 const PgdDefinition *wanted,
								 const PgdChange *change, bool accepted);
extern char *pgd_messages_resolution(const PgdContract *contract,
									 const PgdDefinition *wanted);
extern ErrorData *pgd_messages_announcement(const PgdContract *contract,
											const PgdDefinition *wanted,
											const PgdChange *change,
											const char *action, bool accepted,
											bool breaking);
extern ErrorData *pgd_messages_rejection(const PgdContract *contract,
										 const PgdDefinition *wanted,
										 const List *changes);
extern ErrorData *pgd_messages_unreadable(const PgdContract *contract,
										  const PgdShape *shape, int elevel);

#endif
