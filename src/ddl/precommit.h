#ifndef PGD_DDL_PRECOMMIT_H
#define PGD_DDL_PRECOMMIT_H

extern Oid pgd_precommit_parent(Oid catalog, Oid object);
extern void pgd_precommit_record(bool preparing);
extern void pgd_precommit_wake(void);
extern bool pgd_precommit_prepared_waiting(void);

#endif
