/*
 * plan.c
 *		Compares the source with the ledger, and says which tasks that takes.
 *
 * This writes nothing, so druid_plan() and the worker share it.  A first load,
 * a refresh, a backfill and a new version differ only in what the ledger holds.
 * The caller has locked the source.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/carry.h"
#include "model/input.h"
#include "model/proof.h"
#include "model/stream.h"
#include "pg/files.h"
#include "pg/inspect.h"
#include "pg/merged.h"
#include "pg/overlay.h"
#include "pg/plan.h"
#include "pg/survey.h"

typedef struct Planning
{
	const PgdOrder *order;
	PgdPlan *plan;
	PgdRows rows;
	const PgdGranularity *unit;
	const PgdDefinition *previous; /* that history is carried from */
	List *revisions;			   /* of that version, once needed */
	List *merged;				   /* ranges that are frozen */
	int64 horizon;
	const PgdTally *first; /* the window's first bucket that has rows */
	List *work;
	bool apart;
	bool asked_earlier;
	bool has_earlier; /* rows, before the window */
} Planning;

/* Takes the next of some entries in order, if it is for that bucket. */
static PgdEntry *
take_entry(const List *entries, int *next, int64 start)
{
	PgdEntry *entry =
		*next < list_length(entries) ? list_nth(entries, *next) : NULL;

	if (entry == NULL || entry->start != start)
		return NULL;
	++*next;
	return entry;
}

static int64
next_start(const List *entries, int next)
{
	return next < list_length(entries)
			   ? ((PgdEntry *) list_nth(entries, next))->start
			   : PG_INT64_MAX;
}

/* The serving version, while a newer one is built and can take from it. */
static const PgdDefinition *
previous_version(const PgdOrder *order)
{
	const PgdContract *contract = order->contract;
	PgdDefinition *previous;

	if (contract->serving == 0 ||
		contract->serving == order->definition->version || order->mirror)
		return NULL;
	previous = pgd_store_version(contract, contract->serving);
	return pgd_carry_possible(previous, order->definition) ? previous : NULL;
}

static void
absorb(PgdEntry *sum, const PgdEntry *old, bool countable)
{
	sum->druid_rows += old->druid_rows;
	sum->source_rows += Min(old->source_rows, old->druid_rows);
	if (old->state == PGD_BUCKET_KEPT &&
		(old->source_rows < old->druid_rows || old->gap == PGD_GAP_GAINED))
	{
		sum->state = PGD_BUCKET_KEPT;
		sum->gap = Max(sum->gap, old->gap == PGD_GAP_GAINED ? old->gap : 0);
	}
	if (old->state == PGD_BUCKET_ADOPTED && !countable &&
		!pgd_bucket_is_whole(old) && sum->state != PGD_BUCKET_KEPT)
		sum->state = PGD_BUCKET_ADOPTED;
	if (old->tally == NULL)
		return;
	if (sum->tally == NULL)
	{
		sum->tally = pgd_tally_new(sum->start, NIL, NULL);
		sum->tally->first = old->tally->first;
	}
	sum->tally->last = old->tally->last;
}

static bool
has_fields_of(const PgdTally *tally, const PgdDefinition *definition)
{
	each (PgdField, field, definition->fields)
		if (pgd_tally_total(tally, field->name) == NULL)
			return false;
	return list_length(tally->totals) == list_length(definition->fields);
}

/* A version's revisions, the latest first. */
static List *
revisions_of(const PgdOrder *order, int version)
{
	List *revisions = NIL;

	each (PgdRow, row,
		  pgd_sql("SELECT revision FROM druid.revision WHERE contract = $1 AND "
				  "version = $2 ORDER BY revision DESC",
				  "ii", order->contract->id, version))
		revisions = lappend(
			revisions, pgd_store_revision(order->contract,
										  (int) pgd_row_int(row, "revision")));
	return revisions;
}

/* A version never reuses a name, so a bucket's names tell what it holds. */
static int
written_as(const PgdEntry *entry, const List *revisions)
{
	each (PgdDefinition, revision, entry->tally ? revisions : NIL)
		if (has_fields_of(entry->tally, revision))
			return revision->revision;
	return ((PgdDefinition *) llast(revisions))->revision;
}

/* What the previous version holds, in the new version's buckets. */
static List *
inherited_entries(const Planning *p)
{
	PgdLedger ledger = {p->order->contract->id, p->previous};
	List *entries = NIL;

	each (PgdEntry, old,
		  p->previous ? pgd_ledger_read(ledger, p->plan->window) : NIL)
	{
		int64 start = pgd_calendar_floor(p->unit, old->start);

		if (old->druid_rows == 0 || old->state == PGD_BUCKET_EXPIRED ||
			start >= p->order->carry_until)
			continue;
		if (entries == NIL || ((PgdEntry *) llast(entries))->start != start)
		{
			entries = lappend(entries, palloc0(sizeof(PgdEntry)));
			((PgdEntry *) llast(entries))->start = start;
		}
		absorb(llast(entries), old, pgd_adopted_comparable(p->previous));
	}
	return entries;
}

/* A bucket may hold a metric under a name that a later revision has changed. */
static int
carried_revision(Planning *p, int64 start)
{
	PgdEntry *old = pgd_ledger_entry(
		(PgdLedger){p->order->contract->id, p->previous}, start);

	if (p->unit != pgd_settings_bucket(p->previous->settings) ||
		!pgd_tally_has_more(old->tally,
							pgd_tally_new(start, p->previous->fields, NULL)))
		return p->previous->revision;
	if (p->revisions == NIL)
		p->revisions = revisions_of(p->order, p->previous->version);
	return written_as(old, p->revisions);
}

/* Is Druid alone in having the bucket before this one?  Retention has got that far. */
static bool
follows_history(const Planning *p, int64 start)
{
	PgdRange before = {pgd_calendar_floor(p->unit, start - 1), start};
	PgdLedger ledger = {p->order->contract->id,
						p->previous ? p->previous : p->order->definition};

	return pgd_ledger_entry(ledger, before.since)->druid_rows > 0 &&
		   !pgd_source_has_rows(p->order->definition, before);
}

/* Has the table no row before a bucket?  It is asked once, if at all. */
static bool
is_edge(Planning *p, int64 start)
{
	if (p->first && p->first->start < start)
		return false;
	if (!p->asked_earlier)
		p->has_earlier = pgd_source_has_rows(
			p->order->definition,
			(PgdRange){PGD_TIME_MIN, p->plan->window.since});
	p->asked_earlier = true;
	return !p->has_earlier;
}

static bool
judge(Planning *p, PgdEntry *entry, const PgdTally *source)
{
	PgdKeeping keeping = {p->order->mirror, entry->start < p->horizon};

	/* A producer that repeats itself does not explain that many rows more. */
	if (p->order->flow.stream && !p->order->flow.debezium)
		keeping.old |= source->rows * 2 < entry->druid_rows;

	keeping.relics = entry->foreign &&
					 pgd_adopted_relics(p->order->definition, entry->start);
	keeping.merged = pgd_merged_has(p->merged, p->unit, entry->start);
	keeping.doubles = p->order->flow.debezium;
	keeping.future = entry->start > p->order->now;
	keeping.edge = !keeping.mirror &&
				   pgd_bucket_minds_edge(entry, source, keeping.old) &&
				   (is_edge(p, entry->start) ||
					(source->rows > 0 && source->rows < entry->druid_rows &&
					 follows_history(p, entry->start)));
	return pgd_bucket_judge(entry, source, keeping);
}

static PgdWork *
add_work(Planning *p, PgdTally *tally, PgdOrigin origin)
{
	PgdWork *work = palloc0(sizeof(PgdWork));
	const PgdWork *last = p->work ? llast(p->work) : NULL;

	work->tally = tally;
	work->origin = origin;
	work->apart = origin == PGD_FROM_DRUID
					  ? last && pgd_calendar_next(
									p->unit, last->tally->start) != tally->start
					  : p->apart;
	p->apart = false;
	p->work = lappend(p->work, work);
	return work;
}

static void
load_from_table(Planning *p, const PgdEntry *entry, PgdTally *source,
				int64 at_stake)
{
	const PgdOrder *order = p->order;
	PgdWork *work = add_work(p, source, PGD_FROM_TABLE);

	/* A rewrite of the table takes every row out of a snapshot's sight. */
	if (order->flow.debezium ||
		(!order->mirror && (order->staged || at_stake > 0)))
		work->least = source->rows;
	work->recent = !order->staged && entry->start >= p->horizon &&
				   source->first < source->last;
	work->moving = (entry->tally && !pgd_tally_same(entry->tally, source)) ||
				   entry->start == pgd_calendar_floor(p->unit, order->now);
	if (order->flow.stream) /* which waits for these, and not for the rest */
		work->moving = entry->start >= p->horizon;
	if (source->bytes > order->query_bytes)
		work->parts = pgd_survey_split(&p->rows, work, order->query_bytes);
}

/*
 * The first look at a bucket that someone else loaded.  With the table's totals
 * it is treated as ours from then on.  Where totals cannot tell, an old one is
 * only watched for changes.
 */
static void
meet_adopted(const Planning *p, PgdEntry *entry, PgdTally *source)
{
	const PgdDefinition *definition = p->order->definition;

	if (p->order->mirror || entry->tally == NULL)
		return;
	if (!pgd_adopted_comparable(definition) &&
		!pgd_adopted_filters(definition) && source->rows >= entry->druid_rows &&
		pgd_proof_same_sums(definition, source, entry->tally))
	{
		entry->exact = true;
		entry->druid_rows = source->rows;
	}
	else if (!pgd_adopted_comparable(definition))
		entry->exact =
			entry->start < p->horizon && source->rows >= entry->druid_rows;
	else
		entry->exact = !pgd_proof_difference(definition, source, entry->tally);
	if (entry->exact)
		entry->tally = source;
}

/* True if the bucket is the stream's business for now. */
static bool
meet_stream(Planning *p, PgdEntry *entry, PgdTally *source, bool known)
{
	const PgdOrder *order = p->order;
	bool closed =
		pgd_calendar_next(p->unit, entry->start) <= order->flow.closed_until;
	PgdEntry judged;

	if (entry->state == PGD_BUCKET_ADOPTED && !entry->exact &&
		entry->start >= p->horizon && source->rows >= entry->druid_rows)
	{
		entry->state = PGD_BUCKET_STREAMED;
		entry->tally = NULL;
	}
	/* An update of a dimension changes no total. */
	if (entry->state == PGD_BUCKET_STREAMED && !entry->exact && entry->tally &&
		!order->flow.doubting && entry->tally->updates == source->updates &&
		!pgd_proof_difference(order->definition, source, entry->tally))
	{
		entry->exact = true;
		entry->tally = source;
	}
	if ((!known || entry->exact || entry->state == PGD_BUCKET_STREAMED) &&
		pgd_bucket_flows(entry, source, &order->flow, closed))
		return true;

	/* It is too early to call a bucket kept that has more rows to come. */
	judged = *entry;
	if (closed || judge(p, &judged, source) || judged.state != PGD_BUCKET_KEPT)
		return false;
	p->plan->partial = true;
	return entry->state == PGD_BUCKET_STREAMED;
}

/*
 * The rows that a merged bucket has at the first comparison are taken to be in
 * Druid, at an earlier time; any more are a gap.
 */
static PgdGap
merged_gap(const Planning *p, const PgdEntry *entry, const PgdTally *source)
{
	const PgdContract *contract = p->order->contract;
	const PgdEntry *last = entry;
	bool compared = contract->surveyed;
	int64 before;

	if (p->previous && entry->state <= PGD_BUCKET_LOADING)
	{
		last = pgd_ledger_entry((PgdLedger){contract->id, p->previous},
								entry->start);
		compared &= p->unit == pgd_settings_bucket(p->previous->settings);
	}
	compared &= last->state != PGD_BUCKET_ADOPTED || last->exact;
	before =
		last->state <= PGD_BUCKET_LOADING || last->state == PGD_BUCKET_STREAMED
			? last->druid_rows
			: last->source_rows;
	return compared && source->rows > before ? PGD_GAP_GAINED
											 : Max(entry->gap, last->gap);
}

static void
plan_bucket(Planning *p, int64 start, PgdEntry *stored, PgdEntry *inherited,
			PgdTally *source)
{
	PgdEntry *entry = stored ? stored : palloc0(sizeof(PgdEntry));
	PgdEntry before = *entry;
	PgdGap inherited_gap = inherited ? inherited->gap : PGD_GAP_NONE;
	bool unloaded =
		entry->druid_rows == 0 &&
		(entry->tally == NULL || entry->state == PGD_BUCKET_PROVISIONAL);

	entry->start = start;
	if (source == NULL)
		source = pgd_tally_new(start, p->rows.fields, NULL);
	if (p->order->revive && entry->state == PGD_BUCKET_EXPIRED)
		entry->exact = false;

	if (entry->state == PGD_BUCKET_ADOPTED && !entry->exact)
		meet_adopted(p, entry, source);

	if (p->order->flow.stream && meet_stream(p, entry, source, stored != NULL))
		p->apart = true;
	else if (inherited && unloaded && !judge(p, inherited, source))
	{
		PgdTally *history = pgd_tally_new(start, NIL, NULL);

		history->rows = inherited->druid_rows;
		history->first = inherited->tally ? inherited->tally->first : start;
		history->last =
			inherited->tally ? inherited->tally->last : PGD_TIME_MAX;
		add_work(p, history, PGD_FROM_DRUID)->from_revision =
			carried_revision(p, start);
		if (pgd_merged_has(p->merged, p->unit, start))
			inherited->gap =
				inherited_gap ? inherited_gap : merged_gap(p, entry, source);
		*entry = (PgdEntry){start, PGD_BUCKET_QUEUED, inherited->gap, 0,
							source->rows};
	}
	else if (unloaded && source->rows > 0 &&
			 pgd_merged_has(p->merged, p->unit, start))
	{
		entry->gap = merged_gap(p, entry, source);
		entry->state = PGD_BUCKET_KEPT;
		entry->source_rows = source->rows;
	}
	else if (unloaded && source->rows == 0 &&
			 !(p->order->mirror && entry->state == PGD_BUCKET_LOADING))
	{
		if (entry->state == PGD_BUCKET_KEPT && entry->gap == PGD_GAP_NONE)
			entry->source_rows = 0; /* Druid has them, in an earlier bucket */
		p->plan->forgotten = lappend(p->plan->forgotten, entry);
		return;
	}
	else if (judge(p, entry, source))
		load_from_table(p, entry, source,
						inherited && unloaded ? inherited->druid_rows
											  : entry->druid_rows);
	else
		p->apart |= source->rows > 0;

	/* A task that failed may have published all the same. */
	if (before.state == PGD_BUCKET_LOADING && entry->state == PGD_BUCKET_QUEUED)
		entry->state = PGD_BUCKET_LOADING;
	if (stored == NULL || entry->state != before.state ||
		entry->gap != before.gap || entry->exact != before.exact ||
		entry->source_rows != before.source_rows)
		p->plan->entries = lappend(p->plan->entries, entry);
}

static void
plan_buckets(Planning *p, const List *stored, const List *tallies)
{
	List *inherited = inherited_entries(p);
	int next_stored = 0;
	int next_inherited = 0;
	int next_tally = 0;

	for (;;)
	{
		PgdTally *source = next_tally < list_length(tallies)
							   ? list_nth(tallies, next_tally)
							   : NULL;
		int64 start = Min(next_start(stored, next_stored),
						  next_start(inherited, next_inherited));

		if (source && source->start <= start)
			start = source->start, next_tally++;
		else
			source = NULL;
		if (start == PG_INT64_MAX)
			return;
		plan_bucket(p, start, take_entry(stored, &next_stored, start),
					take_entry(inherited, &next_inherited, start), source);
	}
}

static Planning
begin(const PgdOrder *order)
{
	const PgdDefinition *definition = order->definition;
	Planning p = {
		order,
		palloc0(sizeof(PgdPlan)),
		{definition, definition->fields, pgd_overlay_scan, order->contract->id},
		pgd_settings_bucket(definition->settings)};

	p.plan->window =
		pgd_ledger_window((PgdLedger){order->contract->id, definition},
						  pgd_calendar_widen(p.unit, order->range));
	p.plan->timeless = -1;
	return p;
}

static PgdPlan *
plan_table(const PgdOrder *order)
{
	const PgdDefinition *definition = order->definition;
	PgdLedger ledger = {order->contract->id, definition};
	Planning p = begin(order);
	PgdPlan *plan = p.plan;
	PgdSurvey *survey;
	List *stored;

	p.previous = previous_version(order);
	if (p.previous)
	{
		PgdLedger old = {ledger.contract, p.previous};

		plan->window =
			pgd_calendar_widen(p.unit, pgd_ledger_window(old, plan->window));
		p.horizon = pgd_ledger_horizon(old, order->now);
	}
	else
		p.horizon = pgd_ledger_horizon(ledger, order->now);

	/* Where the table does not give the stream's values, there is only carrying. */
	survey = pgd_stream_reads_table(definition)
				 ? pgd_survey(&p.rows, plan->window)
				 : &(PgdSurvey){NIL, plan->window.until, -1};
	plan->window.until = survey->until;
	plan->timeless = survey->timeless;
	stored = pgd_ledger_read(ledger, plan->window);
	if (order->contract->serving == definition->version)
		plan->anomalies = pgd_inspect(ledger, definition, definition->fields,
									  plan->window, survey->tallies, p.horizon);
	if (plan->anomalies)
		return plan;

	p.merged = pgd_merged_frozen(order, plan->window);
	p.first = survey->tallies ? linitial(survey->tallies) : NULL;
	plan_buckets(&p, stored, survey->tallies);
	plan->loads = pgd_load_cut(definition, p.work, order->query_bytes,
							   order->task_rows, order->max_tasks);

	/* A stream that waits for the latest buckets has them first. */
	if (order->flow.stream && plan->loads)
		plan->loads = lcons(llast(plan->loads),
							list_truncate(list_copy(plan->loads),
										  list_length(plan->loads) - 1));
	return plan;
}

PgdPlan *
pgd_plan_load(const PgdOrder *order)
{
	if (pgd_stream_reads_table(order->definition) ||
		(pgd_stream_is(order->definition->settings) && previous_version(order)))
		return plan_table(order);
	return pgd_files_plan(order);
}

/* A load whose spec can be shown where there is nothing to do. */
PgdLoad *
pgd_plan_sample(const PgdOrder *order)
{
	if (pgd_input_kind(order->definition->settings) == PGD_INPUT_TABLE)
		return palloc0(sizeof(PgdLoad));
	return pgd_files_sample(order);
}

/* Copies each bucket that Druid holds onto itself, in the current revision. */
PgdPlan *
pgd_plan_reindex(const PgdOrder *order)
{
	const PgdDefinition *definition = order->definition;
	List *revisions = revisions_of(order, definition->version);
	Planning p = begin(order);

	each (PgdEntry, entry,
		  pgd_ledger_read((PgdLedger){order->contract->id, definition},
						  p.plan->window))
	{
		PgdTally *tally = pgd_tally_new(entry->start, NIL, NULL);

		tally->rows = entry->druid_rows;
		if (tally->rows > 0 && entry->state != PGD_BUCKET_EXPIRED)
			add_work(&p, tally, PGD_FROM_DRUID)->from_revision =
				written_as(entry, revisions);
	}
	p.plan->loads = pgd_load_cut(definition, p.work, order->query_bytes,
								 order->task_rows, order->max_tasks);
	return p.plan;
}
