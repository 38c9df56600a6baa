#ifndef PGD_ACTIVITY_H
#define PGD_ACTIVITY_H

#include "datatype/timestamp.h"

#include "druid/client.h"

typedef struct PgdActivity PgdActivity;

/*
 * Runs in a transaction of its own.  If it arranges no next step, that is all.
 */
typedef void (*PgdStep)(PgdActivity *activity);

typedef struct PgdActivityKind
{
	const char *name; /* as in druid.agenda() */
	size_t state_size;
	PgdStep first;
	PgdStep on_error; /* after a step has failed, and been rolled back */
} PgdActivityKind;

struct PgdActivity
{
	const PgdActivityKind *kind;
	char *key;
	MemoryContext context; /* lasts as long as the activity */
	void *state;		   /* zeroed at the start */
	PgdCall *answered;	   /* the call that this step follows */
	ErrorData *error;	   /* for on_error */

	PgdStep next;
	PgdCall *call;
	TimestampTz wake_at;
	uint32 failures;
};

extern PgdActivity *pgd_activity_new(const PgdActivityKind *kind,
									 const char *key);
extern bool pgd_activity_advance(PgdActivity *activity, TimestampTz now);
extern void pgd_activity_report_waits(const List *activities);
extern void pgd_activity_free(PgdActivity *activity);
extern ErrorData *pgd_activity_transaction(void (*work)(void *arg), void *arg);

extern void pgd_activity_sleep(PgdActivity *activity, long ms, PgdStep next);
extern void pgd_activity_restart(PgdActivity *activity);
extern void pgd_activity_ask(PgdActivity *activity, const PgdCluster *cluster,
							 PgdService service, const char *path,
							 const Jsonb *body, PgdStep next);
extern void pgd_activity_query(PgdActivity *activity, const PgdCluster *cluster,
							   const Jsonb *query, PgdStep next);
extern bool pgd_activity_gave_way(const ErrorData *error);
extern bool pgd_activity_warn(const char *attempt, const ErrorData *error);
extern int64 pgd_activity_id(const PgdActivity *activity);

#endif
