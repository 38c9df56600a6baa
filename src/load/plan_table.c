/*
 * plan_table.c
 *		Plans loads from the table, by comparing its fingerprints with the ledger.
 *
 * These are the planner's callbacks for every input whose rows the table has.
 * model/bucket.c decides whether a bucket that differs is loaded or kept.
 */
#include "postgres.h"

#include "catalog/compacted.h"
#include "druid/broker.h"
#include "load/plan_table.h"
#include "load/row_drift.h"
#include "load/staging_replay.h"
#include "model/input.h"
#include "model/overrides.h"
#include "source/split.h"
#include "util/compat.h"

typedef struct TablePlanning
{
	PgdRowSource rows;
	bool skipped; /* no rows to read from the table, or to copy */
	int64 horizon;
	const PgdFingerprint *first; /* the window's first bucket that has rows */
	List *revisions;			 /* of the previous version, once needed */
	List *buckets;	/* a PgdBucketPlan for each that is to be loaded */
	bool after_gap; /* the last bucket with rows needs no load */
	bool asked_earlier;
	bool has_earlier; /* rows, before the window */
} TablePlanning;

static TablePlanning *
state_of(const PgdPlanning *p)
{
	return p->state;
}

/* Narrows the window to as many of the ledger's entries as we hold in memory. */
static TablePlanning *
begin(PgdPlanning *p)
{
	const PgdDefinition *definition = p->request->definition;

	p->state = palloc0(sizeof(TablePlanning));
	state_of(p)->rows = (PgdRowSource){definition, definition->fields,
									   pgd_replay_scan, p->ledger.contract};
	p->plan->window = pgd_ledger_window(p->ledger, p->plan->window);
	return p->state;
}

/* The list_buckets callback: scans the table, and looks for drift in its rows. */
List *
pgd_plan_table_list(PgdPlanning *p)
{
	const PgdDefinition *definition = p->request->definition;
	TablePlanning *state = begin(p);
	PgdPlan *plan = p->plan;
	PgdLedger history = p->ledger;
	List *fingerprints = NIL;

	if (p->request->mirror)
		p->previous = NULL;
	if (p->previous)
	{
		history.definition = p->previous;
		plan->window = pgd_calendar_widen(
			p->unit, pgd_ledger_window(history, plan->window));
	}
	state->horizon = pgd_ledger_horizon(history, p->request->now);

	if (definition->settings->input->reads_table(definition))
	{
		PgdScanResult *scanned =
			pgd_fingerprint_scan(&state->rows, plan->window);

		fingerprints = scanned->fingerprints;
		plan->window.until = scanned->until;
		plan->timeless = scanned->timeless;
	}
	else
		state->skipped = p->previous == NULL;

	if (p->request->contract->serving == definition->version && !state->skipped)
		plan->anomalies =
			pgd_row_drift_find(p->ledger, definition, definition->fields,
							   plan->window, fingerprints, state->horizon);
	state->first = fingerprints ? linitial(fingerprints) : NULL;
	return fingerprints;
}

static bool
has_fields_of(const PgdFingerprint *fingerprint,
			  const PgdDefinition *definition)
{
	foreach_ptr(PgdField, field, definition->fields)
		if (pgd_fingerprint_total(fingerprint, field->name) == NULL)
			return false;
	return list_length(fingerprint->totals) == list_length(definition->fields);
}

/* The revision whose fields a bucket has; a version never reuses a name. */
static int
written_as(const PgdLedgerEntry *entry, const List *revisions)
{
	foreach_ptr(PgdDefinition, revision, entry->fingerprint ? revisions : NIL)
		if (has_fields_of(entry->fingerprint, revision))
			return revision->revision;
	return ((PgdDefinition *) llast(revisions))->revision;
}

/* The revision to copy a bucket from: a later one may have renamed a metric. */
static int
copied_revision(PgdPlanning *p, int64 start)
{
	PgdLedgerEntry *old = pgd_ledger_entry(
		(PgdLedger){p->request->contract->id, p->previous}, start);

	if (p->unit != p->previous->settings->bucket ||
		!pgd_fingerprint_has_more(
			old->fingerprint,
			pgd_fingerprint_new(start, p->previous->fields, NULL)))
		return p->previous->revision;
	if (state_of(p)->revisions == NIL)
		state_of(p)->revisions =
			pgd_contract_revisions(p->request->contract, p->previous->version);
	return written_as(old, state_of(p)->revisions);
}

/* Is the previous bucket in Druid but gone from the table, as by retention? */
static bool
follows_history(const PgdPlanning *p, int64 start)
{
	PgdRange before = {pgd_calendar_floor(p->unit, start - 1), start};
	PgdLedger ledger = {p->request->contract->id,
						p->previous ? p->previous : p->request->definition};

	return pgd_ledger_entry(ledger, before.since)->druid_rows > 0 &&
		   !pgd_scan_has_rows(p->request->definition, before);
}

/* Has the table no row before a bucket? Queries it at most once per plan. */
static bool
is_edge(PgdPlanning *p, int64 start)
{
	if (state_of(p)->first && state_of(p)->first->start < start)
		return false;
	if (!state_of(p)->asked_earlier)
		state_of(p)->has_earlier =
			pgd_scan_has_rows(p->request->definition,
							  (PgdRange){PGD_TIME_MIN, p->plan->window.since});
	state_of(p)->asked_earlier = true;
	return !state_of(p)->has_earlier;
}

static bool
needs_load(PgdPlanning *p, PgdLedgerEntry *entry, const PgdFingerprint *source)
{
	PgdRetention retention = {p->request->mirror,
							  entry->start < state_of(p)->horizon};

	/* A producer that repeats itself does not explain that many rows more. */
	if (p->request->policy.stream && !p->request->policy.captures_table)
		retention.old |= source->rows * 2 < entry->druid_rows;

	retention.extra_columns =
		entry->foreign &&
		pgd_overrides_extra_columns(p->request->definition, entry->start);
	retention.compacted =
		pgd_compacted_has(p->compacted, p->unit, entry->start);
	retention.may_duplicate = p->request->policy.captures_table;
	retention.future = entry->start > p->request->now;
	retention.edge = !retention.mirror &&
					 pgd_bucket_depends_on_edge(entry, source, retention.old) &&
					 (is_edge(p, entry->start) ||
					  (source->rows > 0 && source->rows < entry->druid_rows &&
					   follows_history(p, entry->start)));
	return pgd_bucket_needs_load(entry, source, retention);
}

static PgdBucketPlan *
add_bucket(PgdPlanning *p, PgdFingerprint *fingerprint, PgdTaskKind kind)
{
	PgdBucketPlan *bucket = palloc0(sizeof(PgdBucketPlan));
	const PgdBucketPlan *last =
		state_of(p)->buckets ? llast(state_of(p)->buckets) : NULL;

	bucket->fingerprint = fingerprint;
	bucket->kind = kind;
	bucket->after_gap =
		kind == PGD_TASK_FROM_DRUID
			? last && pgd_calendar_next(p->unit, last->fingerprint->start) !=
						  fingerprint->start
			: state_of(p)->after_gap;
	state_of(p)->after_gap = false;
	state_of(p)->buckets = lappend(state_of(p)->buckets, bucket);
	return bucket;
}

static void
load_from_table(PgdPlanning *p, const PgdLedgerEntry *entry,
				PgdFingerprint *source, int64 druid_rows)
{
	const PgdPlanRequest *request = p->request;
	PgdBucketPlan *bucket = add_bucket(p, source, PGD_TASK_FROM_TABLE);

	/* A rewrite of the table takes every row out of a snapshot's sight. */
	if (request->policy.captures_table ||
		(!request->mirror && (request->staged || druid_rows > 0)))
		bucket->least = source->rows;
	bucket->recent = !request->staged && entry->start >= state_of(p)->horizon &&
					 source->first < source->last;
	bucket->changing =
		(entry->fingerprint &&
		 !pgd_fingerprint_same(entry->fingerprint, source)) ||
		entry->start == pgd_calendar_floor(p->unit, request->now);
	/* A stream waits for the recent buckets only. */
	if (request->policy.stream)
		bucket->changing = entry->start >= state_of(p)->horizon;
	if (source->bytes > request->query_bytes)
		bucket->parts =
			pgd_split_bucket(&state_of(p)->rows, bucket, request->query_bytes);
}

/*
 * Compares a bucket that someone else loaded.  If it has the table's totals, it
 * is treated as ours from then on.  Where totals cannot tell, an old one is
 * only watched for changes.
 */
static void
compare_adopted(const PgdPlanning *p, PgdLedgerEntry *entry,
				PgdFingerprint *source)
{
	const PgdDefinition *definition = p->request->definition;

	if (p->request->mirror || entry->fingerprint == NULL)
		return;
	if (!pgd_overrides_comparable(definition) &&
		!pgd_overrides_filters(definition) &&
		source->rows >= entry->druid_rows &&
		pgd_broker_same_sums(definition, source, entry->fingerprint))
	{
		entry->exact = true;
		entry->druid_rows = source->rows;
	}
	else if (!pgd_overrides_comparable(definition))
		entry->exact = entry->start < state_of(p)->horizon &&
					   source->rows >= entry->druid_rows;
	else
		entry->exact =
			!pgd_broker_difference(definition, source, entry->fingerprint);
	if (entry->exact)
		entry->fingerprint = source;
}

/* True if the stream will fill the bucket, so that it is not loaded now. */
static bool
is_left_to_stream(PgdPlanning *p, PgdLedgerEntry *entry, PgdFingerprint *source,
				  bool known)
{
	const PgdPlanRequest *request = p->request;
	bool closed = pgd_calendar_next(p->unit, entry->start) <=
				  request->policy.closed_until;
	PgdLedgerEntry trial;

	if (entry->state == PGD_BUCKET_ADOPTED && !entry->exact &&
		entry->start >= state_of(p)->horizon &&
		source->rows >= entry->druid_rows)
	{
		entry->state = PGD_BUCKET_STREAMED;
		entry->fingerprint = NULL;
	}
	/* An update of a dimension changes no total. */
	if (entry->state == PGD_BUCKET_STREAMED && !entry->exact &&
		entry->fingerprint && !request->policy.distrust_totals &&
		entry->fingerprint->updates == source->updates &&
		!pgd_broker_difference(request->definition, source, entry->fingerprint))
	{
		entry->exact = true;
		entry->fingerprint = source;
	}
	if ((!known || entry->exact || entry->state == PGD_BUCKET_STREAMED) &&
		pgd_bucket_left_to_stream(entry, source, &request->policy, closed))
		return true;

	/* It is too early to call a bucket kept that has more rows to come. */
	trial = *entry;
	if (closed || needs_load(p, &trial, source) ||
		trial.state != PGD_BUCKET_KEPT)
		return false;
	p->plan->partial = true;
	return entry->state == PGD_BUCKET_STREAMED;
}

/*
 * Returns the gap of a compacted bucket.  The rows that it has at the first
 * comparison are taken to be in Druid, at an earlier time; any more are a gap.
 */
static PgdGap
compacted_gap(const PgdPlanning *p, const PgdLedgerEntry *entry,
			  const PgdFingerprint *source)
{
	const PgdContract *contract = p->request->contract;
	const PgdLedgerEntry *last = entry;
	bool compared = contract->compared_all;
	int64 before;

	if (p->previous && entry->state <= PGD_BUCKET_LOADING)
	{
		last = pgd_ledger_entry((PgdLedger){contract->id, p->previous},
								entry->start);
		compared &= p->unit == p->previous->settings->bucket;
	}
	compared &= last->state != PGD_BUCKET_ADOPTED || last->exact;
	before =
		last->state <= PGD_BUCKET_LOADING || last->state == PGD_BUCKET_STREAMED
			? last->druid_rows
			: last->source_rows;
	return compared && source->rows > before ? PGD_GAP_GAINED
											 : Max(entry->gap, last->gap);
}

/* The plan_bucket callback of an input whose rows the table has. */
void
pgd_plan_table_bucket(PgdPlanning *p, PgdBucketSides *bucket)
{
	PgdLedgerEntry *entry = bucket->entry;
	PgdLedgerEntry *inherited = bucket->inherited;
	PgdFingerprint *source = bucket->listed;
	int64 start = entry->start;
	PgdLedgerEntry before = *entry;
	PgdGap inherited_gap = inherited ? inherited->gap : PGD_GAP_NONE;
	bool unloaded =
		entry->druid_rows == 0 &&
		(entry->fingerprint == NULL || entry->state == PGD_BUCKET_PROVISIONAL);

	if (state_of(p)->skipped)
		return;
	if (source == NULL)
		source = pgd_fingerprint_new(start, state_of(p)->rows.fields, NULL);
	if (p->request->revive && entry->state == PGD_BUCKET_EXPIRED)
		entry->exact = false;

	if (entry->state == PGD_BUCKET_ADOPTED && !entry->exact)
		compare_adopted(p, entry, source);

	if (p->request->policy.stream &&
		is_left_to_stream(p, entry, source, before.stored))
		state_of(p)->after_gap = true;
	else if (inherited && unloaded && !needs_load(p, inherited, source))
	{
		PgdFingerprint *history = pgd_fingerprint_new(start, NIL, NULL);

		history->rows = inherited->druid_rows;
		history->first =
			inherited->fingerprint ? inherited->fingerprint->first : start;
		history->last = inherited->fingerprint ? inherited->fingerprint->last
											   : PGD_TIME_MAX;
		add_bucket(p, history, PGD_TASK_FROM_DRUID)->from_revision =
			copied_revision(p, start);
		if (pgd_compacted_has(p->compacted, p->unit, start))
			inherited->gap =
				inherited_gap ? inherited_gap : compacted_gap(p, entry, source);
		*entry = (PgdLedgerEntry){start, PGD_BUCKET_QUEUED, inherited->gap, 0,
								  source->rows};
	}
	else if (unloaded && source->rows > 0 &&
			 pgd_compacted_has(p->compacted, p->unit, start))
	{
		entry->gap = compacted_gap(p, entry, source);
		entry->state = PGD_BUCKET_KEPT;
		entry->source_rows = source->rows;
	}
	else if (unloaded && source->rows == 0 &&
			 !(p->request->mirror && entry->state == PGD_BUCKET_LOADING))
	{
		if (entry->state == PGD_BUCKET_KEPT && entry->gap == PGD_GAP_NONE)
			entry->source_rows = 0; /* Druid has them, in an earlier bucket */
		p->plan->forgotten = lappend(p->plan->forgotten, entry);
		return;
	}
	else if (needs_load(p, entry, source))
		load_from_table(p, entry, source,
						inherited && unloaded ? inherited->druid_rows
											  : entry->druid_rows);
	else
		state_of(p)->after_gap |= source->rows > 0;

	/* A task that failed may have published all the same. */
	if (before.state == PGD_BUCKET_LOADING && entry->state == PGD_BUCKET_QUEUED)
		entry->state = PGD_BUCKET_LOADING;
	if (!before.stored || entry->state != before.state ||
		entry->gap != before.gap || entry->exact != before.exact ||
		entry->source_rows != before.source_rows)
		p->plan->entries = lappend(p->plan->entries, entry);
}

/* The finish_plan callback: groups the buckets into tasks. */
void
pgd_plan_table_finish(PgdPlanning *p)
{
	const PgdPlanRequest *request = p->request;
	List *tasks = pgd_task_plan_group(request->definition, state_of(p)->buckets,
									  request->query_bytes, request->task_rows,
									  request->max_tasks);

	/* A stream that waits for the latest buckets has them first. */
	if (request->policy.stream && tasks)
		tasks = lcons(llast(tasks),
					  list_truncate(list_copy(tasks), list_length(tasks) - 1));
	p->plan->task_plans = tasks;
}

/* Plans a copy of each bucket that Druid holds onto itself, in the current revision. */
PgdPlan *
pgd_plan_reindex(const PgdPlanRequest *request)
{
	List *revisions =
		pgd_contract_revisions(request->contract, request->definition->version);
	PgdPlanning p = pgd_plan_begin(request);

	begin(&p);
	foreach_ptr(PgdLedgerEntry, entry,
				pgd_ledger_read(p.ledger, p.plan->window))
	{
		PgdFingerprint *fingerprint =
			pgd_fingerprint_new(entry->start, NIL, NULL);

		fingerprint->rows = entry->druid_rows;
		if (fingerprint->rows > 0 && entry->state != PGD_BUCKET_EXPIRED)
			add_bucket(&p, fingerprint, PGD_TASK_FROM_DRUID)->from_revision =
				written_as(entry, revisions);
	}
	pgd_plan_table_finish(&p);
	return p.plan;
}
