#ifndef PGD_COMMIT_H
#define PGD_COMMIT_H

extern Oid pgd_commit_parent(Oid catalog, Oid object);
extern void pgd_commit_judge(bool preparing);
extern void pgd_commit_wake(void);
extern bool pgd_commit_prepared_waiting(void);

#endif
