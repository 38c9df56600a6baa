#ifndef PGD_MODEL_BOUNDARY_H
#define PGD_MODEL_BOUNDARY_H

#include "util/record.h"

/* The rows that a batch load has taken, and that a stream must leave out. */
typedef struct PgdBoundary
{
	int64 since;
	int64 until;
	int64 taken_at;
	int64 ahead; /* if not 0, the load also takes the rows from then on */

	/* A snapshot, if lsn is not 0: only the rows that it sees are meant. */
	int64 lsn;	   /* all that it sees was logged before this */
	int64 xmax;	   /* it sees no transaction from this one on */
	List *running; /* nor these, as OIDs in order */
} PgdBoundary;

extern const PgdRecord pgd_boundary_record;

extern Jsonb *pgd_boundary_write(const List *boundaries);
extern List *pgd_boundary_read(const Jsonb *json);
extern List *pgd_boundary_add(const List *boundaries, PgdBoundary *boundary);
extern bool pgd_boundary_is_total(const PgdBoundary *boundary);
extern char *pgd_boundary_sees(const PgdBoundary *boundary);
extern char *pgd_boundary_first_to_see(const List *boundaries);
extern char *pgd_boundary_filter(const List *boundaries,
								 const char *first_to_see);

#endif
