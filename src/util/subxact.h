#ifndef PGD_UTIL_SUBXACT_H
#define PGD_UTIL_SUBXACT_H

extern ErrorData *pgd_subxact_try(void (*work)(void *arg), void *arg,
								  bool keep);
extern bool pgd_subxact_protect(void (*work)(void *arg), void *arg, bool warn);

#endif
