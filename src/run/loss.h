#ifndef PGD_LOSS_H
#define PGD_LOSS_H

#include "pg/store.h"
#include "run/journal.h"

extern void pgd_loss_check(Oid relid, const PgdStatement *statement);
extern bool pgd_loss_report(const PgdContract *contract, bool tell);

#endif
