/*
 * agenda.c
 *		Reads the list of work that is due in this database.
 *
 * The choice is made in SQL, by druid.agenda() in sql/common/1-internal.sql.
 */
#include "postgres.h"

#include "catalog/agenda.h"
#include "catalog/sql.h"
#include "util/compat.h"
#include "util/guc.h"

/* Queues the refreshes and probes that are due, and returns all PgdAgendaItems. */
List *
pgd_agenda_read(void)
{
	int timeline = (int) pgd_current_timeline();
	List *items = NIL;

	pgd_sql("SELECT druid.queue_due($1)", "i", timeline);
	foreach_ptr(PgdRow, row,
				pgd_sql("SELECT * FROM druid.agenda($1, $2)", "ii", timeline,
						pgd_guc_max_tasks))
	{
		PgdAgendaItem *item = palloc(sizeof(PgdAgendaItem));

		*item = (PgdAgendaItem){
			pgd_row_text(row, "kind"), pgd_row_text(row, "key"),
			pgd_row_int(row, "run_at"), pgd_row_bool(row, "urgent")};
		items = lappend(items, item);
	}
	return items;
}

/* Is the job open, and its contract not paused? */
bool
pgd_agenda_has_job(int64 job)
{
	return pgd_sql(
			   "SELECT FROM druid.job j JOIN druid.standing s ON s.id = contract "
			   "WHERE j.id = $1 AND open AND NOT paused",
			   "l", job) != NIL;
}
