/*
 * adopt.c
 *		druid_adopt: a contract for a datasource that already has a pipeline.
 *
 * It reads from Druid and sends nothing.  The buckets that Druid has go into
 * the ledger as adopted, which is what keeps later loads from erasing them.
 */
#include "postgres.h"

#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/text.h"
#include "druid/ask.h"
#include "model/adoption.h"
#include "model/input.h"
#include "model/stream.h"
#include "model/streamfeed.h"
#include "model/structure.h"
#include "pg/ledger.h"
#include "pg/merged.h"
#include "pg/queue.h"
#include "pg/sample.h"
#include "pg/server.h"
#include "run/guc.h"
#include "run/infer.h"
#include "run/pin.h"
#include "run/validate.h"

/*
 * How many of a datasource's last tasks are opened to find one that read raw
 * rows.
 */
#define MAX_TASKS_OPENED 10

static PgdForeign *
last_task(PgdPeer peer, const char *datasource)
{
	int opened = 0;

	each (Jsonb, task,
		  pgd_json_items(pgd_ask_overlord(
							 peer, "tasks?state=complete&max=1000&datasource=",
							 datasource, "", "array"),
						 ""))
	{
		char *id = pgd_json_text(task, "id");
		Jsonb *payload;

		if (id == NULL || !pgd_json_is(task, "statusCode", "SUCCESS") ||
			!(pgd_json_is(task, "type", "index_parallel") ||
			  pgd_json_is(task, "type", "index")))
			continue;
		if (opened++ == MAX_TASKS_OPENED)
			break;
		payload = pgd_ask_overlord(peer, "task/", id, "", "object");
		if (payload == NULL ||
			pgd_json_is(payload, "payload.spec.ioConfig.inputSource.type",
						"druid"))
			continue;
		return pgd_queue_is_task(id) ? NULL : pgd_foreign_read(payload);
	}
	return NULL;
}

/* Its supervisor, else its last task, else what its newest segment shows. */
static PgdForeign *
find_spec(PgdPeer peer, const char *datasource, const PgdShape *shape,
		  PgdSegments **segments, List **notes)
{
	Jsonb *supervisor =
		pgd_ask_overlord(peer, "supervisor/", datasource, "", "object");
	PgdForeign *spec =
		supervisor ? pgd_foreign_read(supervisor) : last_task(peer, datasource);

	if (spec)
		return spec;
	*segments = pgd_ask_segments(peer, datasource, PGD_ALL_TIME,
								 list_length(shape->columns));
	if ((*segments)->newest == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg(
				 "Druid has no supervisor, task or segment for datasource \"%s\"",
				 datasource),
			 errhint(
				 "Check its name and letter case, or give the spec. For a new datasource, "
				 "use druid_pin.")));
	*notes = list_make1(
		"No spec was found, so this follows the newest segment. Segments do not say "
		"what a metric read: check the guesses in druid.contracts.");
	spec = pgd_foreign_read(pgd_segments_spec(*segments, datasource, shape));
	spec->discovers = false;
	return spec;
}

/* One task's files are one batch, and no way to load the next. */
static bool
reads_from_table(const PgdForeign *spec, const Jsonb *given,
				 const PgdShape *shape, List **notes)
{
	if (spec->stream)
		return false;

	/* Our programs make a stream's records into the table's rows. */
	if (pgd_json_get(given, "input"))
		return pgd_stream_topic(pgd_json_get(given, "input")) != NULL;
	if (spec->queries ||
		pgd_json_is(spec->io.json, "inputSource.type", "druid"))
		return true;
	if (pgd_json_get(given, "spec") || !pgd_sample_any(shape))
	{
		if (!pgd_input_period(spec->io.json))
			*notes = lappend(
				*notes,
				"The spec reads a fixed set of files. To follow new ones, give input a "
				"time pattern with druid_alter.");
		return false;
	}
	*notes = lappend(
		*notes,
		"The last task read files; the contract reads the table. To go on with files, "
		"give input.");
	return true;
}

/* By the spec, and then by what Druid holds.  Reads *segments if it is NULL. */
static PgdAdoption *
map_spec(PgdPeer peer, const PgdForeign *spec, PgdShape *shape,
		 const Jsonb *given, bool from_table, PgdSegments **segments)
{
	PgdAdoption *adoption = pgd_adoption(spec, shape, given, from_table, NULL);
	PgdDefinition *draft =
		pgd_pin_draft(adoption->arguments, shape, shape->name);
	Jsonb *inferred = pgd_infer_inputs(peer, draft);

	if (inferred)
	{
		adoption = pgd_adoption(spec, shape, given, from_table, inferred);
		draft = pgd_pin_draft(adoption->arguments, shape, shape->name);
	}
	if (*segments == NULL)
		*segments = pgd_ask_segments(peer, draft->datasource, PGD_ALL_TIME,
									 list_length(draft->fields));
	if (pgd_input_kind(draft->settings) != PGD_INPUT_FILES)
		pgd_adoption_relics(adoption, draft, *segments);
	return adoption;
}

static void
enter_history(PgdPeer peer, const PgdContract *contract)
{
	PgdLedger ledger = {contract->id, contract->accepted};
	List *stretches = pgd_ask_stretches(peer, contract->accepted, PGD_ALL_TIME);
	MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "pg_druid adopt", ALLOCSET_DEFAULT_SIZES));
	bool any = false;

	each (PgdRange, stretch, stretches)
		for (PgdRange range = *stretch; range.since < stretch->until;
			 range = (PgdRange){range.until, stretch->until})
		{
			List *found = pgd_ask_totals(peer, contract->accepted, &range);

			pgd_ledger_audit(ledger, range, found);
			any |= found != NIL;
			MemoryContextReset(CurrentMemoryContext);
		}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	if (any || pgd_stream_taken_over(contract->accepted))
		pgd_sql(
			"UPDATE druid.progress SET sent = 1, serving = 1 WHERE contract = $1",
			"i", contract->id);
}

static void
tell(const PgdContract *contract, const List *notes, const List *findings)
{
	List *faults = NIL;

	each (PgdFinding, finding, findings)
		if (strcmp(finding->severity, "error") == 0)
			faults = lappend(faults, psprintf("At %s, %s.", finding->path,
											  finding->message));
	if (notes)
		ereport(
			NOTICE,
			(errmsg("contract \"%s\" could not map all of the spec as it is",
					contract->name),
			 errdetail("%s", pgd_text_join(notes, "\n"))));
	if (faults)
		ereport(
			WARNING,
			(errmsg("the adopted spec does not fit %s",
					pgd_shape_name(contract->accepted->shape)),
			 errdetail("%s", pgd_text_join(faults, "\n")),
			 errhint(
				 "SELECT * FROM druid_diagnose(%s) shows what that has done, and the repair.",
				 quote_literal_cstr(contract->name))));
}

/* These make a task fail, but a contract would not send them. */
static PgdForeign *
tolerant(const PgdForeign *spec)
{
	PgdForeign *copy = palloc(sizeof(PgdForeign));
	Jsonb *source =
		pgd_json_set(pgd_json_get(spec->io.json, "inputSource"), "sqls", NULL);

	*copy = *spec;
	copy->tuning.json = NULL;
	if (!spec->stream && pgd_json_keys(spec->io.json))
		copy->io.json = pgd_json_merge(
			spec->io.json,
			pgd_json("{'type':'index','dropExisting':false,'inputSource':%j}",
					 source));
	return copy;
}

PG_FUNCTION_INFO_V1(pgd_adopt);
Datum
pgd_adopt(PG_FUNCTION_ARGS)
{
	Jsonb *given = pgd_pin_arguments(fcinfo);
	PgdShape *shape = pgd_pin_source((Oid) pgd_json_int(given, "source"));
	Oid server = pgd_server_find(pgd_json_text(given, "server"), GetUserId());
	PgdPeer peer = {pgd_server_cluster(server, NULL, GetUserId()),
					pgd_guc_request_timeout};
	char *datasource = pgd_json_text(given, "datasource");
	List *notes = NIL;
	PgdAdoption *adoption;
	PgdContract *contract;
	PgdForeign *spec;
	List *findings;
	PgdSegments *segments = NULL;

	PreventCommandIfReadOnly("druid_adopt()");
	if (!PG_ARGISNULL(1))
		spec = pgd_foreign_read(PG_GETARG_JSONB_P(1));
	else
		spec = find_spec(peer,
						 datasource ? pgd_text_trim(datasource) : shape->name,
						 shape, &segments, &notes);
	if (spec->stream && strcmp(spec->time_field, PGD_STREAM_TIME) == 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "this supervisor is pg_druid's own, from a contract that was unpinned"),
			 errhint(
				 "Suspend it, terminate it once its tasks have ended, and give druid_adopt the input and the format. The datasource is then adopted from its segments.")));
	pgd_structure_require(tolerant(spec), "the spec");
	if (!PG_ARGISNULL(1) &&
		pgd_json_is(spec->io.json, "inputSource.type", "druid"))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "cannot adopt a spec that reads Druid, and not the table's rows"),
			 errhint(
				 "Give the spec that first loaded them, or only the datasource.")));

	findings = pgd_validate_meaning(spec, shape);
	adoption =
		map_spec(peer, spec, shape, pgd_json_set(given, "spec", NULL),
				 reads_from_table(spec, given, shape, &notes), &segments);
	contract = pgd_pin_create(adoption->arguments, shape, adoption->derived);
	enter_history(peer, contract);
	if (pgd_merged_learn(
			contract->id,
			pgd_segments_merged(
				segments, pgd_settings_bucket(contract->accepted->settings))))
		notes = lappend(
			notes,
			"Druid has rounded some old times to more than a bucket. Those buckets take no more changes.");
	tell(contract, list_concat(notes, adoption->notes), findings);
	PG_RETURN_TEXT_P(cstring_to_text(contract->name));
}
