/*
 * user.c
 *		Runs code as another role, with a fixed search_path.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "util/user.h"

/* Sets an option until pgd_user_restore(). */
void
pgd_user_set_option(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
}

/* Acts as a role, as autovacuum does, until pgd_user_restore() or an abort. */
void
pgd_user_switch(Oid role, PgdSavedUser *saved)
{
	GetUserIdAndSecContext(&saved->user, &saved->security);
	SetUserIdAndSecContext(role, saved->security |
									 SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
	saved->settings = NewGUCNestLevel();
	pgd_user_set_option("search_path", "pg_catalog, pg_temp");
}

void
pgd_user_restore(const PgdSavedUser *saved)
{
	AtEOXact_GUC(false, saved->settings);
	SetUserIdAndSecContext(saved->user, saved->security);
}
