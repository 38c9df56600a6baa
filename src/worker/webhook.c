/*
 * webhook.c
 *		Posts an alert to the webhook in the user mapping, at least once.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/alert.h"
#include "util/text.h"
#include "worker/webhook.h"

/* With pauses that double up to an hour, this many take about two days. */
#define MAX_ATTEMPTS 60

/* Chat services read these three as markup, and "<!channel>" pings everyone. */
static char *
as_chat_text(const char *text)
{
	return pgd_text_replace(
		pgd_text_replace(pgd_text_replace(text, "&", "&amp;"), "<", "&lt;"),
		">", "&gt;");
}

static void
on_posted(PgdStep *step)
{
	pgd_client_check(step->answer);
	pgd_alert_set_posted(step->id, NULL, 0);
}

static void
post(PgdStep *step)
{
	PgdAlert *alert = pgd_alert_load(step->id);

	step->contract = alert ? pgd_contract_load(alert->contract) : NULL;
	step->cluster =
		step->contract ? pgd_contract_cluster(step->contract) : NULL;
	if (step->cluster == NULL || step->cluster->webhook == NULL)
		pgd_alert_set_posted(step->id, NULL, 0);
	else
		pgd_step_ask(
			step,
			(PgdDruidRequest){
				PGD_WEBHOOK, "",
				pgd_json(
					"{'id':%l,'contract':%s,'kind':%s,'message':%s,'detail':%s,'hint':%s,'text':%s}",
					alert->id, step->contract->name, alert->kind,
					alert->message, alert->detail, alert->hint,
					as_chat_text(psprintf("pg_druid: %s\n%s\n%s",
										  alert->message, alert->detail,
										  alert->hint)))},
			on_posted);
}

static void
on_error(PgdStep *step)
{
	PgdAlert *alert = pgd_alert_load(step->id);
	int attempts = alert ? alert->post_attempts : 0;
	PgdRetry retry =
		pgd_retry_after(PGD_RETRY_WEBHOOK, step->error->sqlerrcode, attempts);

	pgd_alert_set_posted(
		step->id, step->error->message,
		attempts < MAX_ATTEMPTS
			? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), retry.delay_ms)
			: 0);
}

const PgdWorkKind pgd_webhook_work = {
	.name = "webhook", .first = post, .on_error = on_error};
