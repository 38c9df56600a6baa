#ifndef PGD_SOURCE_H
#define PGD_SOURCE_H

#include "model/encode.h"

#include "executor/spi.h"

typedef struct PgdScan PgdScan;

/* Gets each row's values, in memory that lasts until the next row. */
typedef bool (*PgdRowVisitor)(PgdScan *scan, PgdValue *values);

struct PgdScan
{
	const PgdDefinition *definition;
	const List *fields;	 /* the time first; none of them broken */
	PgdRange range;		 /* the visitor may lower until */
	PgdRowVisitor visit; /* returns false to stop */
	void *arg;
	MemoryContext context; /* the caller's; set by the scan */

	const char *extra; /* SQL of a jsonb value to get with each row */
	bool first_only;   /* the visitor will stop at once */

	/* To read other rows than the source's: SQL for FROM, and its $1. */
	const char *from;
	Jsonb *parameter;

	Jsonb *extra_value;
	int64 timeless; /* rows with no time, counted if the range has no end */
};

extern void pgd_source_lock(const PgdShape *shape, bool wait);
extern bool pgd_source_is_readable(const PgdShape *shape, Oid role);
extern SPIPlanPtr pgd_source_prepare(const PgdShape *shape, const char *query,
									 int cursor_options);
extern void pgd_source_scan(PgdScan *scan);
extern bool pgd_source_has_rows(const PgdDefinition *definition,
								PgdRange range);

#endif
