#ifndef PGD_SETTLE_H
#define PGD_SETTLE_H

#include "pg/queue.h"
#include "run/journal.h"

/* A contract, held against its source as that is now. */
typedef struct PgdAssessment
{
	PgdContract *contract;
	PgdDefinition *wanted;
	List *drift; /* all that is not accepted */
	List *news;	 /* the part of it that is not yet on record */
	bool breaking;
	bool mended;			  /* it was breaking, and no longer is */
	bool readable;			  /* by the contract's owner */
	bool concerned;			  /* the contract is the current user's business */
	List *events;			  /* of this transaction, that led here */
	const PgdStatement *call; /* to credit where there are none */
	bool defer;		/* the messages to the user are to be kept, not sent */
	List *deferred; /* of ErrorData */
} PgdAssessment;

typedef enum PgdSettler
{
	PGD_BY_DDL, /* or by druid_alter */
	PGD_BY_EVOLVE,
	PGD_BY_WORKER
} PgdSettler;

extern PgdAssessment *pgd_settle_assess(PgdContract *contract,
										PgdShape *source);
extern void pgd_settle_reassess(PgdAssessment *assessment);
extern PgdDefinition *pgd_settle_revision(const PgdAssessment *assessment);
extern void pgd_settle_require_readable(const PgdAssessment *assessment);
extern PgdProblem *pgd_settle_obstacle(const PgdAssessment *assessment);
extern ErrorData *pgd_settle_rejection(const PgdAssessment *assessment);
extern void pgd_settle(PgdAssessment *assessment, PgdSettler by, bool locked);
extern int64 pgd_settle_queue(const PgdContract *contract, PgdJobKind kind,
							  PgdRange range, bool mirror);

#endif
