#ifndef PGD_UTIL_USER_H
#define PGD_UTIL_USER_H

/* What pgd_user_switch() must put back. */
typedef struct PgdSavedUser
{
	Oid user;
	int security;
	int settings;
} PgdSavedUser;

extern void pgd_user_set_option(const char *name, const char *value);
extern void pgd_user_switch(Oid role, PgdSavedUser *saved);
extern void pgd_user_restore(const PgdSavedUser *saved);

#endif
