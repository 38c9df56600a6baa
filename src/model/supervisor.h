#ifndef PGD_SUPERVISOR_H
#define PGD_SUPERVISOR_H

#include "model/cluster.h"
#include "model/definition.h"

/* The tasks of a supervisor, as the Overlord lists them. */
typedef struct PgdCrew
{
	int running;
	int working; /* of those, the ones that have a slot and the current spec */
	int lingering; /* and the ones with an older spec */
	int failures;  /* in a row and lately, with the current spec */
	char *failed;  /* the last of those */
	char *newest;  /* the latest createdTime */
	Jsonb *unread; /* the first that has ended, and has not been looked at */
} PgdCrew;

extern Jsonb *pgd_supervisor_spec(const PgdDefinition *definition,
								  const List *cuts, bool skips);
extern Jsonb *pgd_supervisor_merge(const Jsonb *live, const Jsonb *posted,
								   const Jsonb *wanted, const char *stamp,
								   const PgdCluster *cluster);
extern Jsonb *pgd_supervisor_sample(const Jsonb *spec);
extern char *pgd_supervisor_stamp(const Jsonb *live);
extern Jsonb *pgd_supervisor_owned(const Jsonb *live);
extern char *pgd_supervisor_edits(const Jsonb *before, const Jsonb *after);
extern PgdCrew pgd_supervisor_crew(const Jsonb *tasks, const char *posted_after,
								   const char *read_until, int64 now);
extern char *pgd_supervisor_last_started(const Jsonb *status, int running);
extern bool pgd_supervisor_at_rest(const Jsonb *status, int running);
extern Jsonb *pgd_supervisor_offsets(const Jsonb *status);

#endif
