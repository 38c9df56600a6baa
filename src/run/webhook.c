/*
 * webhook.c
 *		Posts an alert to the webhook in the user mapping, at least once.
 */
#include "postgres.h"

#include "base/text.h"
#include "pg/alert.h"
#include "run/webhook.h"

/* With pauses that double up to an hour, this many take about two days. */
#define MAX_ATTEMPTS 60

static void
mark_posted(PgdActivity *activity)
{
	if (activity->answered)
		pgd_client_check(activity->answered);
	pgd_sql(
		"UPDATE druid.alert SET post_at = NULL, post_error = NULL WHERE id = $1",
		"l", pgd_activity_id(activity));
}

/* Chat services read these three as markup, and "<!channel>" wakes everyone. */
static char *
as_chat_text(const char *text)
{
	return pgd_text_replace(
		pgd_text_replace(pgd_text_replace(text, "&", "&amp;"), "<", "&lt;"),
		">", "&gt;");
}

static void
post(PgdActivity *activity)
{
	PgdRow *alert =
		pgd_sql_first(pgd_sql("SELECT * FROM druid.alert WHERE id = $1", "l",
							  pgd_activity_id(activity)));
	PgdContract *contract =
		alert ? pgd_store_load((int) pgd_row_int(alert, "contract")) : NULL;
	PgdCluster *cluster = contract ? pgd_store_cluster(contract) : NULL;
	Jsonb *json;
	char *text;

	if (cluster == NULL || cluster->webhook == NULL)
	{
		mark_posted(activity);
		return;
	}
	json = pgd_alert_json(contract->name, alert);
	text = psprintf("pg_druid: %s\n%s\n%s", pgd_json_text(json, "message"),
					pgd_json_text(json, "detail"), pgd_json_text(json, "hint"));
	pgd_activity_ask(
		activity, cluster, PGD_WEBHOOK, "",
		pgd_json_set(json, "text", pgd_json("%s", as_chat_text(text))),
		mark_posted);
}

static void
on_post_error(PgdActivity *activity)
{
	pgd_sql(
		"UPDATE druid.alert SET post_attempts = post_attempts + 1, post_error = $2, post_at "
		"= CASE WHEN post_attempts < $3 THEN clock_timestamp() + make_interval(secs => "
		"least(2 ^ post_attempts, 3600)) END WHERE id = $1",
		"lti", pgd_activity_id(activity), activity->error->message,
		MAX_ATTEMPTS);
}

const PgdActivityKind pgd_webhook_kind = {"webhook", 0, post, on_post_error};
