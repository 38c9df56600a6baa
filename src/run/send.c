/*
 * send.c
 *		Hands a task to the Overlord.
 *
 * The task's id and its token's hash are committed before the POST, so after
 * any crash or timeout the same id can be sent again: Druid takes it only
 * once.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/text.h"
#include "model/carry.h"
#include "model/filefeed.h"
#include "model/input.h"
#include "model/proof.h"
#include "model/structure.h"
#include "pg/ledger.h"
#include "pg/server.h"
#include "run/notice.h"
#include "run/report.h"
#include "run/send.h"
#include "run/token.h"

static void
on_posted(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	int status = pgd_client_status(activity->answered);

	if (errand == NULL)
		return;
	if (status != 400 ||
		!strstr(pgd_client_text(activity->answered), "already exists"))
	{
		/*
		 * A refused task is planned again, as the mend may be a new revision.
		 */
		errand->memory->over = status == 400 || status == 403 || status == 404;
		pgd_client_answer(activity->answered, "object");
	}
	errand->memory->accepted = true;
	pgd_errand_pause(errand, GetCurrentTimestamp(), activity->kind->first);
}

/* Is the plan still one that we would make? */
static bool
is_current(const PgdErrand *errand)
{
	const PgdContract *contract = errand->contract;
	const PgdDefinition *accepted = contract->accepted;

	if (contract->held || !errand->job->open ||
		errand->definition->version != accepted->version)
		return false;
	each (PgdField, field, errand->definition->fields)
		if (pgd_definition_field(accepted, field->name) == NULL)
			return false;
	return contract->sent || errand->definition->revision == accepted->revision;
}

/* From here on, a breaking change makes a new version; hence the lock. */
static bool
begin_writing(PgdErrand *errand)
{
	int id = errand->contract->id;
	PgdLedger ledger = {id, errand->definition};

	if (errand->contract->sent < errand->definition->version)
	{
		pgd_notice_lock(id);
		errand->contract = pgd_store_load(id);
	}
	if (errand->contract == NULL || !is_current(errand))
	{
		pgd_queue_drop_task(errand->task);
		pgd_queue_drop_unsent(errand->job);
		return false;
	}
	pgd_sql(
		"UPDATE druid.progress SET sent = $2 WHERE contract = $1 AND sent < $2",
		"ii", id, errand->definition->version);
	if (errand->job->kind == PGD_JOB_REINDEX)
		return true;
	each (PgdTally, tally, errand->task->load->tallies)
		pgd_ledger_loading(ledger, tally->start);
	return true;
}

static PgdDefinition *
without_partitions(const PgdDefinition *definition)
{
	PgdDefinition *copy = pgd_definition_copy(definition);

	copy->settings =
		pgd_json_set(copy->settings, "tuning",
					 pgd_json_set(pgd_json_get(copy->settings, "tuning"),
								  "partitionsSpec", NULL));
	return copy;
}

/* A task as Druid gets it.  It holds the cluster's secrets. */
Jsonb *
pgd_send_spec(const PgdContract *contract, const PgdDefinition *definition,
			  const PgdTask *task, const PgdCluster *cluster, const char *token)
{
	const PgdLoad *load = task->load;
	PgdAccess access = {cluster->jdbc_url, cluster->jdbc_user,
						cluster->jdbc_password, task->job, token};
	List *intervals = pgd_load_intervals(definition, load->tallies);
	PgdFeed *feed;

	if (load->origin == PGD_FROM_NOWHERE)
		intervals =
			list_make1(pgd_calendar_interval(pgd_load_range(definition, load)));
	if (load->origin == PGD_FROM_DRUID)
		feed = pgd_carry_feed(pgd_store_revision(contract, load->from_revision),
							  definition, load);
	else if (load->origin == PGD_FROM_FILES)
		feed = pgd_filefeed(definition, load, cluster->input_user,
							cluster->input_password);
	else
		feed = pgd_spec_table_feed(definition, load, &access);

	return pgd_spec_task(load->unpartitioned ? without_partitions(definition)
											 : definition,
						 task->id, intervals, feed);
}

static void
post(PgdErrand *errand)
{
	const PgdCluster *cluster = errand->cluster;
	const PgdTask *task = errand->task;
	char *token = pgd_token_issue(cluster->jdbc_user);
	Jsonb *spec = pgd_send_spec(errand->contract, errand->definition, task,
								cluster, token);

	if (task->load->parts)
		pgd_server_require_jdbc(cluster);
	if (task->load->origin != PGD_FROM_NOWHERE)
	{
		pgd_structure_require(pgd_foreign_read(spec), "the task's spec");
		if (!begin_writing(errand))
			return;
	}
	pgd_sql(
		"UPDATE druid.task SET sent_at = clock_timestamp(), ended_at = NULL, "
		"reader = $2, load = $4, route = $5, tokens = tokens[cardinality(tokens) - 8:] "
		"|| sha256(convert_to($3, 'UTF8')) WHERE id = $1",
		"tttjl", task->id, cluster->jdbc_user, token,
		pgd_record_write(&pgd_load_record, task->load),
		pgd_errand_route(errand));
	pgd_activity_ask(errand->activity, cluster, PGD_OVERLORD,
					 "/druid/indexer/v1/task", spec, on_posted);
}

static PgdDefinition *
copied_from(const PgdErrand *errand)
{
	return pgd_store_revision(errand->contract,
							  errand->task->load->from_revision);
}

/* What the old datasource holds now is what the copy must arrive at. */
static void
on_copy_totals(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	const PgdGranularity *unit;
	bool complete = true;
	List *found;

	if (errand == NULL)
		return;
	unit = pgd_settings_bucket(errand->definition->settings);
	found = pgd_proof_totals(errand->definition,
							 pgd_client_answer(activity->answered, "array"));
	each (PgdTally, planned, errand->task->load->tallies)
	{
		PgdTally *tally = pgd_tally_find(found, planned->start);

		if (tally)
		{
			planned->rows = tally->rows;
			planned->totals = tally->totals;
			continue;
		}
		pgd_ledger_expire(
			(PgdLedger){errand->contract->id, copied_from(errand)},
			(PgdRange){planned->start,
					   pgd_calendar_next(unit, planned->start)});
		complete = false;
	}
	if (complete)
		post(errand);
	else
		pgd_queue_drop_task(errand->task);
}

static void
on_copy_strays(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	PgdLoad *load = errand ? errand->task->load : NULL;
	Jsonb *answer;

	if (errand == NULL)
		return;
	answer = pgd_client_answer(activity->answered, "array");
	load->unconverted = pgd_carry_strays(errand->definition, answer);
	if (load->unconverted && errand->job->kind == PGD_JOB_REINDEX)
	{
		pgd_report_unconverted(errand->contract, load->unconverted,
							   pgd_load_range(errand->definition, load));
		pgd_queue_cancel(errand->job,
						 "it would destroy values; see druid.alerts");
		return;
	}
	if (pgd_carry_renamed(errand->definition, answer))
		load->from_revision = errand->task->revision;
	pgd_report_nulls(errand->contract, load->unconverted,
					 "Some of that version's strings are not whole numbers.");
	pgd_sql("UPDATE druid.task SET load = $2 WHERE id = $1", "tj",
			errand->task->id, pgd_record_write(&pgd_load_record, load));
	pgd_activity_query(
		activity, errand->cluster,
		pgd_proof_totals_query(
			pgd_carry_reading(copied_from(errand), errand->definition, load),
			errand->intervals),
		on_copy_totals);
}

static void
on_copy_published(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);

	if (errand == NULL)
		return;
	if (pgd_proof_unserved(pgd_client_answer(activity->answered, "array")))
		ereport(
			ERROR,
			(errcode(ERRCODE_CONNECTION_EXCEPTION),
			 errmsg("some segments of \"%s\" are not being served",
					copied_from(errand)->datasource),
			 errhint("Its history is copied once they all are. Check Druid's "
					 "Historicals.")));
	pgd_activity_query(activity, errand->cluster,
					   pgd_carry_strays_query(copied_from(errand),
											  errand->definition,
											  errand->intervals),
					   on_copy_strays);
}

/*
 * A task that reads PostgreSQL needs a token, which a clone of this database
 * could not supply.  Any other needs none, so it waits for a probe since the
 * last start.
 */
void
pgd_send(PgdErrand *errand)
{
	PgdContract *contract = errand->contract;

	if (!errand->task->load->parts && contract->proved_at < PgStartTime)
		pgd_notice_home(contract->id, PGD_HOME_DOUBTFUL);
	else if (errand->task->load->origin != PGD_FROM_DRUID)
		post(errand);
	else
		pgd_activity_query(errand->activity, errand->cluster,
						   pgd_proof_published_query(copied_from(errand)),
						   on_copy_published);
}
