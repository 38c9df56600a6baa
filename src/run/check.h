#ifndef PGD_CHECK_H
#define PGD_CHECK_H

#include "pg/queue.h"
#include "run/activity.h"

/* The state of an activity that checks. */
typedef struct PgdCheck
{
	int revision; /* under which it began */
	PgdStep scan; /* what follows */
} PgdCheck;

extern void pgd_check(PgdActivity *activity, const PgdJob *job,
					  const PgdContract *contract, PgdStep scan);

#endif
