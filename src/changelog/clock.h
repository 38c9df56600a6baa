#ifndef PGD_CHANGELOG_CLOCK_H
#define PGD_CHANGELOG_CLOCK_H

#include "model/encode.h"

/* Reads the time of a stored row, as one contract does. */
typedef struct PgdClock
{
	int attnum;
	const PgdGranularity *unit;
	PgdTimeSettings settings;
	PgdField
		field; /* has no column if the time cannot be read as it is stored */
} PgdClock;

extern Jsonb *pgd_clock_describe(const PgdSettings *settings, int attnum);
extern PgdClock *pgd_clock_open(const Jsonb *description, Oid relid);
extern bool pgd_clock_read(const PgdClock *clock, Datum datum, int64 *instant);

#endif
