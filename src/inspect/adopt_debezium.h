#ifndef PGD_INSPECT_ADOPT_DEBEZIUM_H
#define PGD_INSPECT_ADOPT_DEBEZIUM_H

#include "druid/spec_parse.h"

extern bool pgd_envelope_used(const PgdParsedSpec *spec);
extern char *pgd_envelope_obstacle(const PgdParsedSpec *spec,
								   const PgdShape *shape);
extern PgdParsedSpec *pgd_envelope_unwrap(const PgdParsedSpec *spec);

#endif
