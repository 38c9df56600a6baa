/*
 * logins.c
 *		Watches the server's log for Druid's sessions.
 *
 * Druid retries a refused login for four minutes before its task says so; here
 * the worker learns of it at once.  The same hook keeps tokens out of the log,
 * and finds the sessions whose query failed before it reached druid.read().
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "base/text.h"
#include "druid/failure.h"
#include "model/spec.h"
#include "run/logins.h"
#include "run/shared.h"

/* One refusal could be someone's typing error. */
#define REFUSALS 2

#define TASK_QUERY "SELECT * FROM druid.read("

static emit_log_hook_type next_log_hook;
static bool limited;

/*
 * Druid never closes a task's connection, and its pool opens another if need
 * be.  One that stops reading would keep its snapshot.  As overrides, these
 * settings outlast an error.
 */
void
pgd_logins_limit_session(void)
{
	SetConfigOption("idle_session_timeout", "2s", PGC_USERSET, PGC_S_OVERRIDE);
	SetConfigOption("tcp_user_timeout", "2min", PGC_USERSET, PGC_S_OVERRIDE);
	limited = true;
}

static void
note_refusal(const char *reason)
{
	PgdRefusal refusal = {GetCurrentTimestamp()};

	strlcpy(refusal.reason, reason, sizeof(refusal.reason));
	SpinLockAcquire(&pgd_shared->logins_lock);
	pgd_shared
		->refusals[pgd_shared->nrefusals++ % lengthof(pgd_shared->refusals)] =
		refusal;
	SpinLockRelease(&pgd_shared->logins_lock);
}

static void
on_log(ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (error->elevel == FATAL && pgd_shared && MyBackendType == B_BACKEND &&
		error->message && !IsNormalProcessingMode() &&
		(category == ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION ||
		 category == ERRCODE_INVALID_CATALOG_NAME ||
		 error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE))
		note_refusal(error->message);

	if (debug_query_string && strstr(debug_query_string, PGD_TOKEN_PREFIX))
	{
		error->hide_stmt = true;
		pgd_failure_mask_tokens(error->message);
		pgd_failure_mask_tokens(error->detail);
		pgd_failure_mask_tokens(error->context);
		if (error->elevel == ERROR && !limited &&
			strncmp(debug_query_string, TASK_QUERY, strlen(TASK_QUERY)) == 0)
			pgd_logins_limit_session();
	}

	/* Every task ends so, and a FATAL in the log would wake someone. */
	if (limited && error->sqlerrcode == ERRCODE_IDLE_SESSION_TIMEOUT)
		error->output_to_server = false;
	if (next_log_hook)
		next_log_hook(error);
}

void
pgd_logins_install(void)
{
	next_log_hook = emit_log_hook;
	emit_log_hook = on_log;
}

static TimestampTz *
last_read(const char *role)
{
	return &pgd_shared
				->read_at[pgd_text_hash(role) % lengthof(pgd_shared->read_at)];
}

void
pgd_logins_note_read(const char *role)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz *read_at = pgd_shared ? last_read(role) : NULL;

	if (read_at == NULL)
		return;
	SpinLockAcquire(&pgd_shared->logins_lock);
	*read_at = now;
	SpinLockRelease(&pgd_shared->logins_lock);
}

/*
 * Why logins as a role have been refused, if since then they have been and it
 * has read nothing.  The server's message names the role, or else the database
 * in the URL.
 */
char *
pgd_logins_refusal(const PgdCluster *cluster, TimestampTz since, bool *certain)
{
	const char *role = cluster->jdbc_user;
	const char *jdbc_url = cluster->jdbc_url;
	const char *path =
		jdbc_url ? strchr(jdbc_url + strlen("jdbc:postgresql://"), '/') : NULL;
	char *database = path ? psprintf("database \"%.*s\" does not exist",
									 (int) strcspn(path + 1, "?"), path + 1)
						  : NULL;
	char *quoted = psprintf("\"%s\"", role);
	TimestampTz *read_at = last_read(role);
	PgdRefusal refusals[lengthof(pgd_shared->refusals)];
	char *reason = NULL;
	bool has_read;
	int count = 0;

	SpinLockAcquire(&pgd_shared->logins_lock);
	has_read = *read_at > since;
	memcpy(refusals, pgd_shared->refusals, sizeof(refusals));
	SpinLockRelease(&pgd_shared->logins_lock);

	for (size_t i = 0; i < lengthof(refusals) && !has_read; i++)
		if (refusals[i].at > since &&
			(strstr(refusals[i].reason, quoted) ||
			 pgd_text_equal(refusals[i].reason, database)))
		{
			reason = refusals[i].reason;
			count++;
		}
	*certain = true;
	if (count < REFUSALS)
		return NULL;

	/* The client chose some of these bytes. */
	return pnstrdup(reason,
					pg_encoding_verifymbstr(GetDatabaseEncoding(), reason,
											(int) strlen(reason)));
}
