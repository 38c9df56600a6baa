#ifndef PGD_UTIL_STATE_MACHINE_H
#define PGD_UTIL_STATE_MACHINE_H

/* A state, by its number in the machine's enum. */
typedef struct PgdState
{
	const char *code; /* as stored */
	uint32 next;	  /* PGD_TO() of each state that may follow */
} PgdState;

#define PGD_TO(state) (1U << (state))

typedef struct PgdStateMachine
{
	const char *name;
	const PgdState *states;
	int count;
} PgdStateMachine;

extern int pgd_state_named(const PgdStateMachine *machine, const char *code);
extern const char *pgd_state_transition(const PgdStateMachine *machine,
										const char *id, int from, int to);

#endif
