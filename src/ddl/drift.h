#ifndef PGD_DDL_DRIFT_H
#define PGD_DDL_DRIFT_H

#include "catalog/job.h"
#include "ddl/events.h"

/* A contract, held against its source as that is now. */
typedef struct PgdDrift
{
	PgdContract *contract;
	PgdDefinition *wanted;
	List *changes; /* all that is not accepted */
	List *news;	   /* the part of it that is not yet on record */
	bool breaking;
	bool mended;			  /* it was breaking, and no longer is */
	bool readable;			  /* by the contract's owner */
	bool concerned;			  /* the contract is the current user's business */
	List *events;			  /* of this transaction, that led here */
	const PgdStatement *call; /* to credit where there are none */
	bool defer;		/* the messages to the user are to be kept, not sent */
	List *deferred; /* of ErrorData */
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
