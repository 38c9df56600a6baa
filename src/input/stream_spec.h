#ifndef PGD_INPUT_STREAM_SPEC_H
#define PGD_INPUT_STREAM_SPEC_H

#include "druid/spec.h"

/* The flattened field that has a record's time, or why it is rejected. */
#define PGD_STREAM_TIME "pg_druid,time"

extern PgdInputSpec *pgd_stream_spec(const PgdDefinition *definition,
									 const List *boundaries);
extern PgdInputSpec *pgd_stream_spec_adopted(const PgdDefinition *definition,
											 const List *boundaries);

#endif
