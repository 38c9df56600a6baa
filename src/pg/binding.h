#ifndef PGD_BINDING_H
#define PGD_BINDING_H

#include "pg/store.h"

extern void pgd_binding_ensure(bool wait);
extern PgdContract *pgd_binding_write(PgdContract *contract);
extern void pgd_binding_rename(PgdContract *contract);

#endif
