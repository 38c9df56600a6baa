#ifndef PGD_ALERT_H
#define PGD_ALERT_H

#include "pg/store.h"

extern void pgd_alert_add(const PgdContract *contract, const char *kind,
						  const char *message, const char *detail,
						  const char *hint);
extern void pgd_alert_raise(const PgdContract *contract, const char *kind,
							const char *message, const char *detail,
							const char *hint);
extern void pgd_alert_raise_once(const PgdContract *contract, const char *kind,
								 const char *key, const char *message,
								 const char *detail, const char *hint);
extern void pgd_alert_open(const PgdContract *contract, const char *kind,
						   const char *key, const char *message,
						   const char *detail, const char *hint);
extern void pgd_alert_close(const PgdContract *contract, const char *kind);
extern void pgd_alert_announce(const PgdContract *contract);
extern Jsonb *pgd_alert_json(const char *contract, const PgdRow *alert);

#endif
