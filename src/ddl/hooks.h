#ifndef PGD_DDL_HOOKS_H
#define PGD_DDL_HOOKS_H

extern void pgd_hooks_install(void);

#endif
