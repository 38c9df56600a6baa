/*
 * table.c
 *		The default input: Druid reads the table, through druid.read().
 */
#include "postgres.h"

#include "input/table.h"
#include "load/input.h"
#include "load/plan_table.h"

static bool
matches(const PgdSettings *settings)
{
	return settings->io_config == NULL;
}

/* The reads_table callback of an input whose rows the table always has. */
bool
pgd_table_always(const PgdDefinition *definition)
{
	return true;
}

static PgdTaskPlan *
sample_task(const PgdPlanRequest *request)
{
	return palloc0(sizeof(PgdTaskPlan));
}

static const PgdLoadRoutine load = {
	.list_buckets = pgd_plan_table_list,
	.plan_bucket = pgd_plan_table_bucket,
	.finish_plan = pgd_plan_table_finish,
	.sample_task = sample_task,
};

const PgdInputRoutine pgd_table_input = {
	.name = "the table",
	.matches = matches,
	.reads_table = pgd_table_always,
	.encodes_values = true,
	.empties_intervals = true,
	.load = &load,
};
