#ifndef PGD_LOGINS_H
#define PGD_LOGINS_H

#include "datatype/timestamp.h"

extern void pgd_logins_install(void);
extern void pgd_logins_limit_session(void);
extern void pgd_logins_note_read(const char *role);
extern char *pgd_logins_refusal(const char *role, const char *jdbc_url,
								TimestampTz since);

#endif
