#ifndef PGD_CUT_H
#define PGD_CUT_H

#include "base/record.h"
#include "model/calendar.h"

/* The rows that a batch load has taken, and that a stream must leave out. */
typedef struct PgdCut
{
	int64 since;
	int64 until;
	int64 taken_at;
	int64
		ahead; /* if not 0, a load also has the rows from then on, long since streamed */

	/* A snapshot, if lsn is not 0: only the rows that it sees are meant. */
	int64 lsn;	   /* all that it sees was logged before this */
	int64 xmax;	   /* it sees no transaction from this one on */
	List *running; /* nor these, as OIDs in order */
} PgdCut;

extern const PgdRecord pgd_cut_record;

extern Jsonb *pgd_cut_write(const List *cuts);
extern List *pgd_cut_read(const Jsonb *json);
extern List *pgd_cut_add(const List *cuts, PgdCut *cut);
extern bool pgd_cut_is_total(const PgdCut *cut);
extern char *pgd_cut_sees(const PgdCut *cut);
extern char *pgd_cut_first_to_see(const List *cuts);
extern char *pgd_cut_filter(const List *cuts, const char *first_to_see);

#endif
