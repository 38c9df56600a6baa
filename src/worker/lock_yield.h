#ifndef PGD_WORKER_LOCK_YIELD_H
#define PGD_WORKER_LOCK_YIELD_H

#define PGD_LOCK_YIELD_MS 50

extern void pgd_lock_yield_enter(bool ends_transaction);
extern bool pgd_lock_yield_leave(void);
extern void pgd_lock_yield_cancel_scan(Oid database, int64 job);
extern bool pgd_lock_yield_check(void);

#endif
