#ifndef PGD_ADVICE_H
#define PGD_ADVICE_H

#include "pg/store.h"

extern char *pgd_advice_call(const char *function, const PgdContract *contract);
extern char *pgd_advice_action(const PgdContract *contract,
							   const PgdDefinition *wanted,
							   const PgdChange *change, bool accepted);
extern char *pgd_advice_way_out(const PgdContract *contract,
								const PgdDefinition *wanted);
extern ErrorData *pgd_advice_announcement(const PgdContract *contract,
										  const PgdDefinition *wanted,
										  const PgdChange *change,
										  const char *action, bool accepted,
										  bool breaking);
extern ErrorData *pgd_advice_rejection(const PgdContract *contract,
									   const PgdDefinition *wanted,
									   const List *drift);

extern ErrorData *pgd_advice_unreadable(const PgdContract *contract,
										const PgdShape *shape, int elevel);

#endif
