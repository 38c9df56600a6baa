#ifndef PGD_STREAMFEED_H
#define PGD_STREAMFEED_H

#include "model/spec.h"

/* The field that the fence gives a record's time in. */
#define PGD_STREAM_TIME "pg_druid,time"

extern PgdFeed *pgd_streamfeed(const PgdDefinition *definition,
							   const List *cuts);
extern char *pgd_streamfeed_misfit(const char *trace);

#endif
