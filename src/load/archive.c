/*
 * archive.c
 *		Copies a bucket to an archive before a load empties its values of a dropped column.
 *
 * Each revision that is followed by a drop has its own archive, with that revision's
 * columns.  So a bucket is copied to it once, and no copy is ever overwritten.
 */
#include "postgres.h"

#include "catalog/archive.h"
#include "druid/broker.h"
#include "druid/totals.h"
#include "load/alerts.h"
#include "load/archive.h"
#include "load/task.h"
#include "load/task_verify.h"
#include "model/history.h"
#include "model/input.h"
#include "util/compat.h"

/* The columns that were dropped after one revision. */
typedef struct Drop
{
	int revision;
	List *fields;
	List *buckets; /* a PgdBucketPlan for each that is to be copied */
} Drop;

static List *
read_drops(const PgdContract *contract, const PgdDefinition *definition)
{
	const PgdDefinition *next = definition;
	List *drops = NIL;

	foreach_ptr(PgdDefinition, revision,
				pgd_contract_revisions(contract, definition->version))
	{
		Drop *drop = palloc(sizeof(Drop));

		*drop = (Drop){revision->revision,
					   pgd_history_dropped_fields(revision, next, definition)};
		if (drop->fields)
			drops = lappend(drops, drop);
		next = revision;
	}
	return drops;
}

/*
 * Only a fingerprint with a hash, which is from a load of ours, can tell that it has none.
 * A stream may have written a column that the fingerprint has never had.
 */
static bool
may_have_values(const PgdFingerprint *loaded, const List *fields, bool streamed)
{
	if (loaded == NULL || loaded->hash == 0)
		return true;
	foreach_ptr(PgdField, field, fields)
	{
		const PgdTotal *total = pgd_fingerprint_total(loaded, field->name);

		if (total ? total->hash != 0 : streamed)
			return true;
	}
	return false;
}

/* Plans the copies that a bucket needs before it is loaded.  Call it in order of time. */
void
pgd_archive_plan_bucket(PgdArchiving *archiving, const PgdLedgerEntry *entry)
{
	if (archiving->definition->retired == NIL || entry->druid_rows == 0)
		return;
	if (!archiving->has_read)
		archiving->drops =
			read_drops(archiving->contract, archiving->definition);
	archiving->has_read = true;
	foreach_ptr(Drop, drop, archiving->drops)
		if (may_have_values(
				entry->fingerprint, drop->fields,
				archiving->definition->settings->input->has_supervisor) &&
			!pgd_archive_has(archiving->contract->id, drop->revision,
							 entry->start))
		{
			PgdBucketPlan *bucket = palloc(sizeof(PgdBucketPlan));

			*bucket =
				(PgdBucketPlan){pgd_fingerprint_new(entry->start, NIL, NULL),
								PGD_TASK_ARCHIVE, drop->revision};
			bucket->fingerprint->rows = entry->druid_rows;
			drop->buckets = lappend(drop->buckets, bucket);
		}
}

/* All those copies, as a List of PgdBucketPlan. */
List *
pgd_archive_planned(const PgdArchiving *archiving)
{
	List *buckets = NIL;

	foreach_ptr(Drop, drop, archiving->drops)
		buckets = list_concat(buckets, drop->buckets);
	return buckets;
}

/* The task's own definition is this revision, with the archive as its datasource. */
static PgdDefinition *
archived_revision(const PgdStep *step)
{
	return pgd_contract_revision(step->contract, step->task->revision);
}

/* By the Broker's totals, which say nothing of an array, a document or a sketch. */
static bool
serves_values(const PgdStep *step, const PgdFingerprint *served)
{
	foreach_ptr(PgdField, field, served ? step->definition->fields : NIL)
	{
		const PgdTotal *total = pgd_fingerprint_total(served, field->name);

		if (!pgd_definition_field(step->contract->accepted, field->name) &&
			(!pgd_totals_counts(field) || total->present > 0))
			return true;
	}
	return false;
}

static void
on_archive_totals(PgdStep *step)
{
	foreach_ptr(
		PgdFingerprint, found,
		pgd_totals_read(step->definition, pgd_broker_rows(step->answer)))
		if (pgd_totals_difference(
				step->definition,
				pgd_fingerprint_find(step->task->plan->fingerprints,
									 found->start),
				found))
			ereport(
				ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("datasource \"%s\" already has other rows at %s",
						step->definition->datasource,
						pgd_calendar_iso(found->start)),
				 errdetail(
					 "It is to keep the values of a dropped column, and a copy would overwrite them."),
				 errhint(
					 "In Druid, copy that datasource to another name if you need it, and drop it.")));
	pgd_task_submit(step);
}

/* A bucket with nothing to keep is recorded as such, and the job plans again without it. */
static void
on_totals(PgdStep *step)
{
	List *found =
		pgd_totals_read(step->definition, pgd_broker_rows(step->answer));
	List *copied = NIL;

	foreach_ptr(PgdFingerprint, planned, step->task->plan->fingerprints)
		if (serves_values(step, pgd_fingerprint_find(found, planned->start)))
			copied =
				lappend(copied, pgd_fingerprint_find(found, planned->start));
		else
			pgd_archive_add(step->contract->id, step->task->revision,
							planned->start, NULL);
	if (list_length(copied) < list_length(step->task->plan->fingerprints))
	{
		pgd_task_set_state(step->task, PGD_TASK_DROPPED);
		return;
	}

	step->task->plan->fingerprints = copied;
	pgd_task_save_plan(step->task);
	pgd_step_query(step,
				   pgd_totals_query(step->definition, pgd_task_intervals(step)),
				   on_archive_totals);
}

static void
on_published(PgdStep *step)
{
	pgd_broker_require_served(archived_revision(step),
							  pgd_broker_rows(step->answer));
	pgd_step_query(
		step,
		pgd_totals_query(archived_revision(step), pgd_task_intervals(step)),
		on_totals);
}

static void
prepare(PgdStep *step)
{
	pgd_step_query(step, pgd_broker_published_query(archived_revision(step)),
				   on_published);
}

static bool
record(PgdStep *step, const List *found)
{
	foreach_ptr(PgdFingerprint, planned, step->task->plan->fingerprints)
	{
		/* Druid's rules may drop so old a bucket at once. */
		bool served = pgd_fingerprint_find(found, planned->start) != NULL;

		pgd_archive_add(step->contract->id, step->task->revision,
						planned->start,
						served ? step->definition->datasource : NULL);
		if (!served)
			pgd_alerts_unarchived(step->contract, step->definition->datasource);
	}
	return true;
}

const PgdTaskRoutine pgd_archive_task = {
	.input_spec = pgd_copy_input_spec,
	.prepare = prepare,
	.check_counts = pgd_copy_check_counts,
	.has_totals = pgd_copy_has_totals,
	.record = record,
	.copies = true,
	.replaces_all = true,
};
