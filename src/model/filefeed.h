#ifndef PGD_FILEFEED_H
#define PGD_FILEFEED_H

#include "model/spec.h"

extern PgdFeed *pgd_filefeed(const PgdDefinition *definition,
							 const PgdLoad *load, const char *user,
							 const char *password);
extern Jsonb *pgd_filefeed_discovery(const PgdDefinition *definition);
extern bool pgd_filefeed_absent(const PgdDefinition *definition,
								const char *trace);

#endif
