#ifndef PGD_ROUND_H
#define PGD_ROUND_H

#include "model/supervisor.h"
#include "pg/streams.h"
#include "run/activity.h"

/* What a steward has learnt so far in this round. */
typedef struct PgdFindings
{
	Jsonb *live;  /* the supervisor's spec; NULL if there is none */
	Jsonb *model; /* then, that of the version before */
	Jsonb *tasks;
	Jsonb *wanted; /* that the sampler is trying */
	char misfit[600];

	/* Of the wait for new tasks, in startup.c. */
	TimestampTz waiting_since;
	PgdStep again;
	bool started;
} PgdFindings;

/* A stream and its surroundings, as each step reads them afresh. */
typedef struct PgdRound
{
	PgdActivity *activity;
	PgdFindings *found;
	PgdStream *stream;
	PgdContract *contract;
	PgdDefinition *definition;
	PgdCluster *cluster;
	PgdCrew crew;
} PgdRound;

extern PgdRound *pgd_round_open(PgdActivity *activity);
extern Jsonb *pgd_round_keep(const PgdRound *round, const Jsonb *json);
extern void pgd_round_ask(const PgdRound *round, const char *what,
						  const Jsonb *body, PgdStep next);
extern Jsonb *pgd_round_answer(const PgdActivity *activity);
extern void pgd_round_ask_report(const PgdRound *round, const char *task,
								 PgdStep next);
extern bool pgd_round_since_act(const PgdRound *round, int ms);
extern void pgd_round_dirty(const PgdRound *round);
extern void pgd_round_end(const PgdRound *round, bool settled,
						  const ErrorData *trouble);
extern void pgd_round_fault(PgdActivity *activity);

#endif
