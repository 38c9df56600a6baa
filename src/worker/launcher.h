#ifndef PGD_WORKER_LAUNCHER_H
#define PGD_WORKER_LAUNCHER_H

#include "fmgr.h"

extern void pgd_launcher_register(void);
extern PGDLLEXPORT void pgd_launcher_main(Datum arg);

#endif
