/*
 * state_machine.c
 *		Checks and logs the transitions of jobs, tasks and streams.
 *
 * Each has its table of states beside the one function that stores its state.
 */
#include "postgres.h"

#include "util/state_machine.h"

/* Returns the number of a stored state.  Raises an error if it is unknown. */
int
pgd_state_named(const PgdStateMachine *machine, const char *code)
{
	for (int i = 0; i < machine->count; i++)
		if (strcmp(machine->states[i].code, code) == 0)
			return i;
	elog(ERROR, "unrecognized state \"%s\" of a %s", code, machine->name);
}

/*
 * Logs a transition at DEBUG1, or raises an error if the table does not list
 * it.  Staying in a state is always allowed.  Returns the code to store.
 */
const char *
pgd_state_transition(const PgdStateMachine *machine, const char *id, int from,
					 int to)
{
	const PgdState *states = machine->states;

	if (from != to && !(states[from].next & PGD_TO(to)))
		elog(ERROR, "%s %s cannot go from %s to %s", machine->name, id,
			 states[from].code, states[to].code);
	if (from != to)
		elog(DEBUG1, "pg_druid %s %s: %s -> %s", machine->name, id,
			 states[from].code, states[to].code);
	return states[to].code;
}
