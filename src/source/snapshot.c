/*
 * snapshot.c
 *		Stores a snapshot in a boundary, and later tells which rows it saw.
 *
 * Nothing is held open for it, so it keeps no row from VACUUM: one that has
 * since been deleted is gone, and one that has been updated has its new values.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "source/snapshot.h"

/* Each is written into the supervisor's spec. */
#define MAX_RUNNING 10000

/* Stores the latest snapshot, with subtransactions, as an xmin may be one. */
void
pgd_snapshot_take(PgdBoundary *boundary)
{
	Snapshot snapshot;

	PushCopiedSnapshot(GetLatestSnapshot());
	snapshot = GetActiveSnapshot();
	boundary->lsn = (int64) GetXLogInsertRecPtr();
	boundary->xmax = snapshot->xmax;
	for (TransactionId xid = snapshot->xmin; xid != snapshot->xmax;)
	{
		CHECK_FOR_INTERRUPTS();
		if (XidInMVCCSnapshot(xid, snapshot))
			boundary->running = lappend_oid(boundary->running, xid);
		if (list_length(boundary->running) > MAX_RUNNING)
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
	list_sort(boundary->running, list_oid_cmp);
	PopActiveSnapshot();
}

/* Returns the header of a row that was just scanned; NULL if not in a heap. */
static HeapTupleHeader
header_of(PgdRowFinder *finder, Oid relid, ItemPointer tid)
{
	if (finder->table == NULL || RelationGetRelid(finder->table) != relid)
	{
		MemoryContext caller = MemoryContextSwitchTo(finder->context);

		pgd_snapshot_release(finder);
		finder->table = table_open(relid, NoLock);
		finder->slot = table_slot_create(finder->table, NULL);
		MemoryContextSwitchTo(caller);
	}
	if (finder->table->rd_tableam == NULL ||
		!TTS_IS_BUFFERTUPLE(finder->slot) ||
		!table_tuple_fetch_row_version(finder->table, tid, SnapshotAny,
									   finder->slot))
		return NULL;
	return ExecFetchSlotHeapTuple(finder->slot, false, NULL)->t_data;
}

void
pgd_snapshot_release(PgdRowFinder *finder)
{
	if (finder->table == NULL)
		return;
	ExecDropSingleTupleTableSlot(finder->slot);
	table_close(finder->table, NoLock);
	finder->table = NULL;
}

/*
 * Was the row written after the snapshot?  A frozen row keeps its xmin, which
 * may be from before ids wrapped around; had it been frozen since the snapshot,
 * its page's LSN would show that.
 */
static bool
is_later(const PgdBoundary *boundary, HeapTupleHeader header, Buffer buffer)
{
	TransactionId xmin = HeapTupleHeaderGetRawXmin(header);

	if (HeapTupleHeaderXminFrozen(header) &&
		(int64) BufferGetLSNAtomic(buffer) < boundary->lsn)
		return false;
	if (TransactionIdFollowsOrEquals(xmin, (TransactionId) boundary->xmax))
		return TransactionIdPrecedes(xmin, ReadNextTransactionId());
	return boundary->running && xmin >= linitial_oid(boundary->running) &&
		   list_member_oid(boundary->running, xmin);
}

/*
 * Did the boundary's snapshot see the row's INSERT?  True if there is none.  A
 * row that was updated is judged by its time, and sets *updated.
 */
bool
pgd_snapshot_sees(PgdRowFinder *finder, const PgdBoundary *boundary, Oid relid,
				  ItemPointer tid, int64 instant, bool *updated)
{
	HeapTupleHeader header = header_of(finder, relid, tid);

	*updated = header && (header->t_infomask & HEAP_UPDATED);
	return header == NULL || boundary == NULL || !boundary->lsn ||
		   (*updated && instant <= boundary->taken_at) ||
		   !is_later(boundary, header,
					 ((BufferHeapTupleTableSlot *) finder->slot)->buffer);
}
