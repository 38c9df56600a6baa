#ifndef PGD_DDL_DRIFT_H
#define PGD_DDL_DRIFT_H

#include "catalog/job.h"
#include "ddl/events.h"

/* The differences between a contract and the current state of its source. */
typedef struct PgdDrift
{
	PgdContract *contract;
	PgdDefinition *wanted;
	List *changes; /* every PgdChange that is not accepted */
	List *news;	   /* those of them that are not yet recorded */
	bool breaking;
	bool break_undone;		  /* it was breaking, and no longer is */
	bool readable;			  /* the contract's owner may read the source */
	bool concerned;			  /* the user is told, and can be refused */
	List *events;			  /* this transaction's, on the source */
	const PgdStatement *call; /* the cause, if no event fits */
	bool defer;				  /* collect messages instead of sending them */
	List *deferred;			  /* of ErrorData */
} PgdDrift;

typedef enum PgdDriftCaller
{
	PGD_BY_DDL, /* or by druid_alter */
	PGD_BY_EVOLVE,
	PGD_BY_WORKER
} PgdDriftCaller;

extern PgdDrift *pgd_drift_read(PgdContract *contract, PgdShape *source);
extern void pgd_drift_classify(PgdDrift *drift);
extern PgdDefinition *pgd_drift_revision(const PgdDrift *drift);
extern void pgd_drift_require_readable(const PgdDrift *drift);
extern PgdProblem *pgd_drift_obstacle(const PgdDrift *drift);
extern ErrorData *pgd_drift_rejection(const PgdDrift *drift);
extern void pgd_drift_record(PgdDrift *drift, PgdDriftCaller by, bool locked);
extern int64 pgd_drift_queue_job(const PgdContract *contract, PgdJobKind kind,
								 PgdRange range, bool mirror);

#endif
