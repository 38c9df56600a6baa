#ifndef PGD_STREAMFEED_H
#define PGD_STREAMFEED_H

#include "model/spec.h"

extern PgdFeed *pgd_streamfeed(const PgdDefinition *definition,
							   const List *cuts);
extern char *pgd_streamfeed_misfit(const char *trace);

#endif
