#ifndef PGD_TALLY_H
#define PGD_TALLY_H

#include "model/definition.h"

/* The SQL type in which a field's values travel to Druid. */
typedef enum PgdWire
{
	PGD_WIRE_TEXT,
	PGD_WIRE_WHOLE,
	PGD_WIRE_REAL
} PgdWire;

/* One field of one row, as Druid gets it. */
typedef struct PgdValue
{
	bool null;
	bool bad;	  /* null, because Druid cannot hold what was there */
	bool updated; /* of a stream's time: an UPDATE wrote the row */
	int64 whole;
	double real;
	text *string;
} PgdValue;

/* What a bucket holds of one field. */
typedef struct PgdTotal
{
	char *name;
	int64 present;
	int64 bad;
	int64 hash;
	int64 whole; /* the sum, least or greatest, by the metric's fold */
	double real;
	double weight; /* the sum of magnitudes, which bounds rounding error */
	int64 cap;	   /* if not 0, larger values are left out of a long sum */

	/* Only while counting. */
	uint64 seed;
	int64 sums[2]; /* of the positive and of the negative values */
	bool overflow;
} PgdTotal;

/* A bucket's fingerprint. */
typedef struct PgdTally
{
	int64 start;
	int64 rows;
	int64 first; /* the earliest and latest times */
	int64 last;
	int64 hash;	 /* of all rows; 0 if only the totals' hashes are known */
	int64 bytes; /* of heap, while Druid reads the rows */
	int64
		updates; /* the hash of the rows that an UPDATE wrote, if a stream ignores those */
	List *totals;
} PgdTally;

extern const PgdRecord pgd_tally_record;

extern PgdWire pgd_tally_wire(const PgdField *field);
extern PgdTally *pgd_tally_new(int64 start, const List *fields,
							   const PgdTally *caps);
extern uint64 pgd_tally_add(PgdTally *tally, const List *fields,
							PgdValue *values);
extern bool pgd_tally_cap(PgdTally *tally);
extern PgdTotal *pgd_tally_total(const PgdTally *tally, const char *name);
extern bool pgd_tally_has_more(const PgdTally *tally, const PgdTally *than);
extern bool pgd_tally_same(const PgdTally *loaded, const PgdTally *source);
extern List *pgd_tally_sort(List *tallies);
extern PgdTally *pgd_tally_find(const List *tallies, int64 start);

#endif
