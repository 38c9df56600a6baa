#ifndef PGD_SHIELD_H
#define PGD_SHIELD_H

extern ErrorData *pgd_shield_try(void (*work)(void *arg), void *arg, bool keep);
extern bool pgd_shield(void (*work)(void *arg), void *arg, bool warn);

#endif
