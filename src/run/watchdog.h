#ifndef PGD_WATCHDOG_H
#define PGD_WATCHDOG_H

#define PGD_WATCHDOG_MS 50

extern void pgd_watchdog_enter(bool whole_transaction);
extern bool pgd_watchdog_leave(void);
extern void pgd_watchdog_cancel_scan(Oid database, int64 job);
extern bool pgd_watchdog_patrol(void);

#endif
