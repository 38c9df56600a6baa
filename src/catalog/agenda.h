#ifndef PGD_CATALOG_AGENDA_H
#define PGD_CATALOG_AGENDA_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* A row of druid.agenda(): something that the worker should do. */
typedef struct PgdAgendaItem
{
	char *kind;
	char *key; /* NULL if it only says when to look again */
	TimestampTz run_at;
	bool urgent; /* if already started, cut its pause short */
} PgdAgendaItem;

extern List *pgd_agenda_read(void);
extern bool pgd_agenda_has_job(int64 job);

#endif
