#ifndef PGD_DDL_RETYPE_H
#define PGD_DDL_RETYPE_H

#include "nodes/parsenodes.h"

#include "model/revision.h"

extern List *pgd_retype_commands(const Node *statement);
extern PgdRetype *pgd_retype_read(const List *commands, Oid relid, int attnum);

#endif
