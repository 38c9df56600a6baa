#ifndef PGD_JOURNAL_H
#define PGD_JOURNAL_H

#include "model/lineage.h"

/* The user's statement that something happened in. */
typedef struct PgdStatement
{
	char *text;
	Oid role;
} PgdStatement;

typedef enum PgdEventKind
{
	/* The key is an object's OID, or a name's key. */
	PGD_EVENT_TOUCHED,
	PGD_EVENT_RETYPED, /* detail: PgdRetype */

	/* The key is a contract's id. */
	PGD_EVENT_SETTLED, /* all before this is on record */
	PGD_EVENT_BROKE,
	PGD_EVENT_QUEUED,
	PGD_EVENT_LOST /* detail: a message */
} PgdEventKind;

/* What was done to a touched object: bits, to find a change's cause by. */
typedef enum PgdDeed
{
	PGD_DEED_OTHER = 0,
	PGD_DEED_CREATE = 1 << 0,
	PGD_DEED_DROP = 1 << 1,
	PGD_DEED_RENAME = 1 << 2,
	PGD_DEED_RETYPE = 1 << 3,
	PGD_DEED_CONSTRAIN = 1 << 4,
	PGD_DEED_REDEFINE = 1 << 5, /* a type, function or query */
	PGD_DEED_DEFAULT = 1 << 6
} PgdDeed;

typedef struct PgdEvent
{
	PgdEventKind kind;
	Oid catalog; /* of a touched object */
	Oid key;
	int attnum;
	const PgdStatement *statement;
	void *detail;
	PgdDeed deed;

	int serial;
	SubTransactionId subtransaction;
	struct PgdEvent *earlier; /* with the same key */
} PgdEvent;

extern void pgd_journal_add(PgdEvent event);
extern void pgd_journal_mark(PgdEventKind kind, int contract);
extern void pgd_journal_alias(const PgdEvent *event, Oid key);
extern const List *pgd_journal_events(void);
extern PgdEvent *pgd_journal_last(PgdEventKind kind, Oid key);
extern List *pgd_journal_about(int contract, const List *keys);
extern void pgd_journal_abort(SubTransactionId subtransaction);
extern void pgd_journal_reset(void);

#endif
