/*
 * snapshot.c
 *		A snapshot that is stored, and later tells which rows it would have seen.
 *
 * Nothing is held open for it, so it keeps no row from VACUUM: one that has
 * since been updated or deleted is simply gone.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "pg/snapshot.h"

/* Each is written into the supervisor's spec. */
#define MAX_RUNNING 10000

/* Subtransactions are listed too, as a row's xmin may be one. */
void
pgd_snapshot_take(PgdCut *cut)
{
	Snapshot snapshot;

	PushCopiedSnapshot(GetLatestSnapshot());
	snapshot = GetActiveSnapshot();
	cut->lsn = (int64) GetXLogInsertRecPtr();
	cut->xmax = snapshot->xmax;
	for (TransactionId xid = snapshot->xmin; xid != snapshot->xmax;)
	{
		CHECK_FOR_INTERRUPTS();
		if (XidInMVCCSnapshot(xid, snapshot))
			cut->running = lappend_oid(cut->running, xid);
		if (list_length(cut->running) > MAX_RUNNING)
			ereport(
				ERROR,
				(errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				 errmsg(
					 "more than %d transactions and subtransactions are running",
					 MAX_RUNNING),
				 errhint(
					 "The stream's history is loaded once there are fewer.")));
		TransactionIdAdvance(xid);
	}
	list_sort(cut->running, list_oid_cmp);
	PopActiveSnapshot();
}

/*
 * A frozen row keeps its xmin, which may be from before ids wrapped around.  Had
 * it been frozen since the snapshot, its page would show that.
 */
static bool
was_frozen(const PgdCut *cut, Oid relid, ItemPointer tid)
{
	Relation table = table_open(relid, NoLock);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	bool frozen =
		TTS_IS_BUFFERTUPLE(slot) &&
		table_tuple_fetch_row_version(table, tid, SnapshotAny, slot) &&
		HeapTupleHeaderXminFrozen(
			ExecFetchSlotHeapTuple(slot, false, NULL)->t_data) &&
		(int64) BufferGetLSNAtomic(
			((BufferHeapTupleTableSlot *) slot)->buffer) < cut->lsn;

	ExecDropSingleTupleTableSlot(slot);
	table_close(table, NoLock);
	return frozen;
}

/* For a row that a scan of ours has just found. */
bool
pgd_snapshot_sees(const PgdCut *cut, TransactionId xmin, Oid relid,
				  ItemPointer tid)
{
	bool later = TransactionIdFollowsOrEquals(xmin, (TransactionId) cut->xmax)
					 ? TransactionIdPrecedes(xmin, ReadNextTransactionId())
					 : cut->running && xmin >= linitial_oid(cut->running) &&
						   list_member_oid(cut->running, xmin);

	return !later || was_frozen(cut, relid, tid);
}
