/*
 * alert.c
 *		Things that need a person: rows of druid.alerts, the log and NOTIFY.
 *
 * An alert about a state is the only open one of its kind, and its text follows
 * the facts; one about an event stays as it was written.  Either is announced
 * when it opens, and again if its message changes.  run/webhook.c posts it.
 *
 * A key holds an alert's facts without its wording, so that a release that
 * rewords one does not bring it back.
 */
#include "postgres.h"

#include "commands/async.h"

#include "base/text.h"
#include "pg/alert.h"

/* Bytes of an alert's text in the log and in a webhook's post. */
#define POSTED_DETAIL 2000
#define POSTED_LINE 500

#define KEPT_ALERTS 100

/* Only appends, so DDL may call it.  The worker announces it later. */
void
pgd_alert_add(const PgdContract *contract, const char *kind,
			  const char *message, const char *detail, const char *hint)
{
	pgd_sql("INSERT INTO druid.alert (contract, kind, message, detail, hint) "
			"VALUES ($1, $2, $3, $4, $5)",
			"itttt", contract->id, kind, message, detail, hint);
}

/* For an event, in the worker. */
void
pgd_alert_raise(const PgdContract *contract, const char *kind,
				const char *message, const char *detail, const char *hint)
{
	pgd_alert_add(contract, kind, message, detail, hint);
	pgd_alert_announce(contract);
}

/* Opens and announces an alert, unless one of its kind has had this non-null key. */
void
pgd_alert_raise_once(const PgdContract *contract, const char *kind,
					 const char *key, const char *message, const char *detail,
					 const char *hint)
{
	pgd_sql(
		"INSERT INTO druid.alert (contract, kind, key, message, detail, hint) "
		"SELECT $1, $2, $3, $4, $5, $6 WHERE NOT EXISTS (SELECT FROM "
		"druid.alert WHERE contract = $1 AND kind = $2 AND key = $3)",
		"ittttt", contract->id, kind, key, message, detail, hint);
	pgd_alert_announce(contract);
}

/*
 * For a state.  Once dismissed, it opens again only with another key.  An alert
 * from release 0.1 has no key, and takes the first that it is given.
 */
void
pgd_alert_open(const PgdContract *contract, const char *kind, const char *key,
			   const char *message, const char *detail, const char *hint)
{
	PgdRow *last = pgd_sql_first(pgd_sql(
		"SELECT id FROM (SELECT * FROM druid.alert WHERE contract = $1 AND kind = $2 "
		"ORDER BY id DESC LIMIT 1) a WHERE closed_at IS NULL OR dismissed AND "
		"coalesce(key = $3, true)",
		"itt", contract->id, kind, key));

	if (last == NULL)
		pgd_sql(
			"INSERT INTO druid.alert (contract, kind, key, message, detail, hint) "
			"VALUES ($1, $2, $3, $4, $5, $6)",
			"ittttt", contract->id, kind, key, message, detail, hint);
	else if (
		!pgd_sql(
			"UPDATE druid.alert SET announced = announced AND (dismissed OR message = $3), "
			"key = $2, message = $3, detail = $4, hint = $5 WHERE id = $1 AND "
			"(key, message, detail, hint) IS DISTINCT FROM ($2, $3, $4, $5) RETURNING 1",
			"ltttt", pgd_row_int(last, "id"), key, message, detail, hint))
		return;
	pgd_alert_announce(contract);
}

void
pgd_alert_close(const PgdContract *contract, const char *kind)
{
	pgd_sql(
		"UPDATE druid.alert SET closed_at = coalesce(closed_at, "
		"clock_timestamp()), dismissed = false WHERE contract = $1 AND kind = $2 "
		"AND (closed_at IS NULL OR dismissed)",
		"it", contract->id, kind);
}

static char *
clipped(const PgdRow *alert, const char *column, int bytes)
{
	char *text = pgd_row_text(alert, column);

	return pgd_text_clip(text ? text : "", bytes);
}

Jsonb *
pgd_alert_json(const char *contract, const PgdRow *alert)
{
	return pgd_json("{'id':%l,'contract':%s,'kind':%s,'message':%s,'detail':%s,"
					"'hint':%s}",
					pgd_row_int(alert, "id"), contract,
					pgd_row_text(alert, "kind"),
					clipped(alert, "message", POSTED_LINE),
					clipped(alert, "detail", POSTED_DETAIL),
					clipped(alert, "hint", POSTED_LINE));
}

/* Logs and notifies what is unannounced, and queues it for the webhook. */
void
pgd_alert_announce(const PgdContract *contract)
{
	each (
		PgdRow, alert,
		pgd_sql(
			"UPDATE druid.alert SET announced = true, post_at = now(), post_attempts = 0 "
			"WHERE contract = $1 AND NOT announced RETURNING *",
			"i", contract->id))
	{
		Jsonb *json = pgd_alert_json(contract->name, alert);

		ereport(WARNING,
				(errmsg("pg_druid alert: %s", pgd_row_text(alert, "message")),
				 errdetail("%s", pgd_json_text(json, "detail")),
				 errhint("%s", pgd_json_text(json, "hint"))));

		/* Any role can listen, so the payload says nothing of the contract. */
		Async_Notify("druid",
					 pgd_json_print(pgd_json("{'id':%l,'kind':%s}",
											 pgd_row_int(alert, "id"),
											 pgd_row_text(alert, "kind"))));
	}
	pgd_sql("DELETE FROM druid.alert WHERE id IN (SELECT id FROM druid.alert "
			"WHERE contract = $1 AND closed_at IS NOT NULL ORDER BY id DESC "
			"OFFSET $2)",
			"ii", contract->id, KEPT_ALERTS);
}
