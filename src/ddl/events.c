/*
 * events.c
 *		What the current transaction has done that concerns contracts.
 *
 * Events only say where to look, who did it, and what the catalog cannot show.
 * They live in the transaction's memory and follow its savepoints.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "ddl/events.h"

typedef struct Latest
{
	Oid key;
	PgdEvent *event;
} Latest;

static List *events;
static HTAB *latest;

static PgdEvent *
latest_for(Oid key)
{
	Latest *entry = latest ? hash_search(latest, &key, HASH_FIND, NULL) : NULL;

	return entry ? entry->event : NULL;
}

/* Adds an event.  What it points to must last as long as the transaction. */
void
pgd_events_add(PgdEvent event)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(Latest),
					   .hcxt = TopTransactionContext};
	PgdEvent *copy = palloc(sizeof(PgdEvent));

	if (latest == NULL)
		latest = hash_create("pg_druid events", 16, &control,
							 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	*copy = event;
	copy->serial = list_length(events);
	copy->subtransaction = GetCurrentSubTransactionId();
	copy->earlier = latest_for(event.key);
	events = lappend(events, copy);
	((Latest *) hash_search(latest, &event.key, HASH_ENTER, NULL))->event =
		copy;
	MemoryContextSwitchTo(caller);
}

void
pgd_events_mark(PgdEventKind kind, int contract)
{
	pgd_events_add((PgdEvent){kind, .key = contract});
}

/* Adds an event again under a second key, at the same place in the order. */
void
pgd_events_alias(const PgdEvent *event, Oid key)
{
	pgd_events_add((PgdEvent){PGD_EVENT_TOUCHED, InvalidOid, key, 0,
							  event->statement, .action = event->action});
	((PgdEvent *) llast(events))->serial = event->serial;
}

const List *
pgd_events_all(void)
{
	return events;
}

PgdEvent *
pgd_events_last(PgdEventKind kind, Oid key)
{
	PgdEvent *event = latest_for(key);

	while (event && event->kind != kind)
		event = event->earlier;
	return event;
}

static int
compare_serials(const ListCell *a, const ListCell *b)
{
	return ((PgdEvent *) lfirst(a))->serial - ((PgdEvent *) lfirst(b))->serial;
}

/*
 * Returns, in order, the events on keys since the contract was last recorded.
 */
List *
pgd_events_about(int contract, const List *keys)
{
	PgdEvent *recorded = pgd_events_last(PGD_EVENT_RECORDED, contract);
	List *found = NIL;
	const ListCell *cell;

	foreach(cell, keys)
		for (PgdEvent *event = latest_for(lfirst_oid(cell)); event;
			 event = event->earlier)
			if (event->kind <= PGD_EVENT_RETYPED &&
				(recorded == NULL || event->serial > recorded->serial))
				found = lappend(found, event);
	list_sort(found, compare_serials);
	return found;
}

/* Discards the events of a subtransaction and its children: the last ones. */
void
pgd_events_abort(SubTransactionId subtransaction)
{
	while (events &&
		   ((PgdEvent *) llast(events))->subtransaction >= subtransaction)
	{
		PgdEvent *event = llast(events);
		Latest *entry = hash_search(latest, &event->key, HASH_FIND, NULL);

		if (entry)
			entry->event = event->earlier;
		events = list_delete_last(events);
	}
}

void
pgd_events_reset(void)
{
	events = NIL;
	latest = NULL;
}
