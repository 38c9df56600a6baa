/*
 * states.c
 *		The tables of states of jobs, tasks and streams.
 */
#include "postgres.h"

#include "catalog/stream.h"
#include "catalog/task.h"
#include "unit.h"
#include "util/subxact.h"

/* Each starts in its state 0. */
static const struct
{
	const PgdStateMachine *machine;
	const char *final;
} machines[] = {
	{&pgd_job_states, "done merged cancelled"},
	{&pgd_task_states, "done failed dropped"},
	{&pgd_stream_states, "gone"},
};

/* Transitions that would skip a safeguard. */
static const struct
{
	const PgdStateMachine *machine;
	const char *from;
	const char *to;
	const char *error;
} forbidden[] = {
	/* clang-format off */
	{&pgd_job_states, "checking", "loading", "job 7 cannot go from checking to loading"},
	{&pgd_job_states, "loading", "merged", "job 7 cannot go from loading to merged"},
	{&pgd_task_states, "new", "verifying", "task 7 cannot go from new to verifying"},
	{&pgd_task_states, "submitted", "done", "task 7 cannot go from submitted to done"},
	{&pgd_task_states, "stopping", "submitted", "task 7 cannot go from stopping to submitted"},
	{&pgd_stream_states, "new", "running", "stream 7 cannot go from new to running"},
	{&pgd_stream_states, "stopped", "running", "stream 7 cannot go from stopped to running"},
	/* clang-format on */
};

typedef struct Transition
{
	const PgdStateMachine *machine;
	int from;
	int to;
	const char *stored;
} Transition;

static void
make_transition(void *arg)
{
	Transition *step = arg;

	step->stored =
		pgd_state_transition(step->machine, "7", step->from, step->to);
}

/* The code to store, or the error's message. */
static const char *
outcome(const PgdStateMachine *machine, int from, int to)
{
	Transition step = {machine, from, to};
	ErrorData *error = pgd_subxact_try(make_transition, &step, false);

	return error ? error->message : step.stored;
}

static void
name_unknown_state(void *arg)
{
	pgd_state_named(&pgd_job_states, "lost");
}

static uint32
reachable(const PgdStateMachine *machine, int from)
{
	uint32 set = PGD_TO(from);

	for (int pass = 0; pass < machine->count; pass++)
		for (int i = 0; i < machine->count; i++)
			if (set & PGD_TO(i))
				set |= machine->states[i].next;
	return set;
}

static char *
codes(const PgdStateMachine *machine, uint32 set)
{
	List *names = NIL;

	for (int i = 0; i < machine->count; i++)
		if (set & PGD_TO(i))
			names = lappend(names, (char *) machine->states[i].code);
	return pgd_text_join(names, " ");
}

static void
test_machine(const PgdStateMachine *machine, const char *wanted_final)
{
	const char *name = machine->name;
	uint32 final = 0;
	uint32 endless = 0;
	uint32 misnamed = 0;

	for (int i = 0; i < machine->count; i++)
		if (machine->states[i].next == 0)
			final |= PGD_TO(i);
	for (int from = 0; from < machine->count; from++)
	{
		const PgdState *state = &machine->states[from];
		uint32 allowed = 0;

		if (!(reachable(machine, from) & final))
			endless |= PGD_TO(from);
		if (pgd_state_named(machine, state->code) != from)
			misnamed |= PGD_TO(from);
		for (int to = 0; to < machine->count; to++)
			if (strcmp(outcome(machine, from, to), machine->states[to].code) ==
				0)
				allowed |= PGD_TO(to);
		expect(psprintf("a %s that is %s stays, or goes where the table lists",
						name, state->code),
			   codes(machine, allowed),
			   codes(machine, state->next | PGD_TO(from)));
	}
	expect(psprintf("a %s can reach every state", name),
		   codes(machine, ~reachable(machine, 0)), "");
	expect(psprintf("only a %s's final states have no exit", name),
		   codes(machine, final), wanted_final);
	expect(psprintf("a %s can always end", name), codes(machine, endless), "");
	expect(psprintf("a %s's state is read back from its code", name),
		   codes(machine, misnamed), "");
}

UNIT_TESTS(states)
{
	ErrorData *error = pgd_subxact_try(name_unknown_state, NULL, false);

	expect("an unknown code is an error", error ? error->message : "",
		   "unrecognized state \"lost\" of a job");
	for (EACH_ROW(row, machines))
		test_machine(row->machine, row->final);
	for (EACH_ROW(row, forbidden))
		expect(row->error,
			   outcome(row->machine, pgd_state_named(row->machine, row->from),
					   pgd_state_named(row->machine, row->to)),
			   row->error);
}
