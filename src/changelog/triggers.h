#ifndef PGD_CHANGELOG_TRIGGERS_H
#define PGD_CHANGELOG_TRIGGERS_H

#include "nodes/parsenodes.h"

extern bool pgd_triggers_are_on(Oid relid);
extern void pgd_triggers_create(Oid relid);
extern void pgd_triggers_drop(Oid relid);
extern void pgd_triggers_spare(AlterTableStmt *statement);

#endif
