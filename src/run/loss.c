/*
 * loss.c
 *		Reports a DROP or TRUNCATE of rows that never reached Druid.
 *
 * A row that was written after the last comparison of its time began is not in
 * Druid.  The statement must not wait for a scan, so only the table's last
 * pages are read, which is where such rows nearly always are.  No user's code
 * runs here.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/encode.h"
#include "pg/alert.h"
#include "pg/facts.h"
#include "pg/source.h"
#include "run/loss.h"
#include "run/shield.h"

#define LAST_PAGES 512

typedef struct Doomed
{
	Oid relid;
	const PgdStatement *statement;
	List *contracts;
} Doomed;

/*
 * Has a job for a range of its own taken a row since it was written?  That is
 * known only where the time can be read as it is stored.
 */
static bool
was_loaded(const PgdDefinition *definition, const List *jobs, Relation table,
		   HeapTuple tuple)
{
	const PgdField *time = linitial(definition->fields);
	PgdClock clock = {
		pg_tzset(pgd_json_text(definition->settings, "time_zone"))};
	int64 instant;
	bool null;
	Datum datum = heap_getattr(
		tuple, get_attnum(RelationGetRelid(table), time->column->name),
		RelationGetDescr(table), &null);

	if (null || !pgd_encode_time(time, &clock, datum, &instant))
		return false;
	each (PgdRow, job, jobs)
		if (instant >= pgd_row_instant(job, "since") &&
			instant < pgd_row_instant(job, "until") &&
			TransactionIdPrecedes(
				HeapTupleHeaderGetXmin(tuple->t_data),
				(TransactionId) pgd_row_int(job, "scanned_xid")))
			return true;
	return false;
}

/* The jobs that was_loaded() can go by. */
static List *
ranged_jobs(const PgdContract *contract, Oid relid)
{
	const PgdColumn *time =
		((PgdField *) linitial(contract->seen->fields))->column;
	Oid type =
		time ? get_atttype(relid, get_attnum(relid, time->name)) : InvalidOid;

	if (!OidIsValid(type) || !pgd_type_is_instant(time->type) ||
		getBaseType(type) != time->type->oid)
		return NIL;
	return pgd_sql(
		"SELECT since, until, scanned_xid FROM druid.job j WHERE contract = $1 AND "
		"state = 'done' AND kind IN ('load', 'sweep') AND finished_at > ALL (SELECT "
		"compared_at FROM druid.progress WHERE contract = $1 AND compared_at IS NOT NULL)",
		"i", contract->id);
}

static int64
count_unloaded(const PgdContract *contract, Oid relid, TransactionId compared)
{
	Relation table = table_open(relid, AccessShareLock);
	BlockNumber pages = table->rd_rel->relam == HEAP_TABLE_AM_OID
							? RelationGetNumberOfBlocks(table)
							: 0;
	int64 count = 0;

	if (pages > 0)
	{
		Snapshot snapshot = RegisterSnapshot(GetCatalogSnapshot(relid));
		TableScanDesc scan =
			table_beginscan_strat(table, snapshot, 0, NULL, true, false);
		List *jobs = NIL;
		bool asked = false;
		HeapTuple tuple;

		heap_setscanlimits(scan, pages - Min(pages, LAST_PAGES),
						   Min(pages, LAST_PAGES));
		while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
		{
			TransactionId writer = HeapTupleHeaderGetXmin(tuple->t_data);

			if (TransactionIdPrecedes(writer, compared) ||
				TransactionIdIsCurrentTransactionId(writer))
				continue;
			if (!asked)
				jobs = ranged_jobs(contract, relid);
			asked = true;
			count +=
				jobs == NIL || !was_loaded(contract->seen, jobs, table, tuple);
		}
		table_endscan(scan);
		UnregisterSnapshot(snapshot);
	}
	table_close(table, AccessShareLock);
	return count;
}

/* Finds the contracts for which Druid keeps the rows that source loses. */
static void
find_contracts(Doomed *doomed, Oid source)
{
	int32 key = (int32) source;
	List *seen = NIL;

	each (PgdRow, row, pgd_sql_lookup("watch", &key, 0))
	{
		int id = (int) pgd_row_int(row, "contract");
		PgdContract *contract =
			list_member_int(seen, id) ? NULL : pgd_store_load(id);

		seen = lappend_int(seen, id);
		if (contract && contract->started && !contract->copy &&
			contract->seen->shape->oid == source &&
			!pgd_json_get(contract->seen->settings, "input") &&
			!pgd_json_is(contract->seen->settings, "on_delete", "mirror") &&
			pgd_source_is_readable(contract->seen->shape, contract->owner))
			doomed->contracts = lappend(doomed->contracts, contract);
	}
	each (HeapTupleData, tuple,
		  pgd_facts_scan(InheritsRelationId, InheritsRelidSeqnoIndexId,
						 Anum_pg_inherits_inhrelid, source, NULL))
		find_contracts(doomed,
					   ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
}

static void
find_all_contracts(void *arg)
{
	if (pgd_sql_installed())
		find_contracts(arg, ((Doomed *) arg)->relid);
}

static void
record_losses(void *arg)
{
	const Doomed *doomed = arg;

	each (PgdContract, contract, doomed->contracts)
	{
		PgdRow *progress =
			pgd_sql_first(pgd_sql_lookup("progress", &contract->id, 1));
		int64 rows = count_unloaded(
			contract, doomed->relid,
			(TransactionId) pgd_row_int(progress, "compared_xid"));

		if (rows > 0)
			pgd_journal_add((PgdEvent){
				PGD_EVENT_LOST, InvalidOid, contract->id, 0, doomed->statement,
				MemoryContextStrdup(
					TopTransactionContext,
					psprintf("at least " INT64_FORMAT " in \"%s\"", rows,
							 get_rel_name(doomed->relid)))});
	}
}

/* To be called just before a table's rows go. */
void
pgd_loss_check(Oid relid, const PgdStatement *statement)
{
	Doomed doomed = {relid, statement};

	if (get_rel_relkind(relid) != RELKIND_RELATION ||
		!OidIsValid(get_namespace_oid("druid", true)) ||
		!pgd_shield(find_all_contracts, &doomed, false) ||
		doomed.contracts == NIL)
		return;

	/*
	 * TRUNCATE calls its hook just before it checks the privilege and waits for
	 * this lock.  Wait here, to count the rows that are committed meanwhile.
	 */
	if (pg_class_aclcheck(relid, GetUserId(), ACL_TRUNCATE) == ACLCHECK_OK)
		LockRelationOid(relid, AccessExclusiveLock);
	pgd_shield(record_losses, &doomed, false);
}

/*
 * At commit: opens an alert for the transaction's losses.  True if it had any.
 */
bool
pgd_loss_report(const PgdContract *contract, bool tell)
{
	PgdEvent *last = pgd_journal_last(PGD_EVENT_LOST, contract->id);
	const char *hint =
		"Before rows leave the table, run druid_load and druid_wait.";
	List *counts = NIL;
	char *message;
	char *detail;

	if (last == NULL)
		return false;
	for (PgdEvent *event = last; event; event = event->earlier)
		if (event->kind == PGD_EVENT_LOST)
			counts = lcons(event->detail, counts);
	message =
		psprintf("rows of contract \"%s\" were removed before Druid had them",
				 contract->name);
	detail = psprintf("Rows written since the last comparison: %s.",
					  pgd_text_join(counts, "; "));
	pgd_alert_add(contract, "loss", message,
				  psprintf("%s\nRemoved by %s: %s", detail,
						   GetUserNameFromId(last->statement->role, true),
						   last->statement->text),
				  hint);
	if (tell)
		ereport(WARNING, (errmsg("%s", message), errdetail("%s", detail),
						  errhint("%s", hint)));
	return true;
}
