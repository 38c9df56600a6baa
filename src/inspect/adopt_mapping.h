#ifndef PGD_INSPECT_ADOPT_MAPPING_H
#define PGD_INSPECT_ADOPT_MAPPING_H

#include "druid/segments.h"
#include "druid/spec_parse.h"
#include "model/definition.h"

/* The druid_pin arguments that are equivalent to a spec. */
typedef struct PgdAdoption
{
	Jsonb *arguments;
	List *notes;   /* sentences on what could not be mapped as it was */
	List *derived; /* Druid columns that are not contract fields */
	List *empty;   /* those of them that loads leave null */
} PgdAdoption;

extern PgdAdoption *pgd_adoption(const PgdParsedSpec *spec, PgdShape *shape,
								 const Jsonb *given, bool from_table,
								 const Jsonb *inferred);
extern void pgd_adoption_extra_columns(PgdAdoption *adoption,
									   const PgdDefinition *draft,
									   const PgdSegments *segments);

#endif
