#ifndef PGD_STREAM_SUPERVISOR_SPEC_H
#define PGD_STREAM_SUPERVISOR_SPEC_H

#include "model/cluster.h"
#include "model/definition.h"

extern Jsonb *pgd_supervisor_spec(const PgdDefinition *definition,
								  const List *boundaries, bool skips);
extern Jsonb *pgd_supervisor_merge(const Jsonb *live, const Jsonb *posted,
								   const Jsonb *wanted, const char *stamp,
								   const PgdCluster *cluster);
extern Jsonb *pgd_supervisor_sample(const Jsonb *spec);
extern char *pgd_supervisor_stamp(const Jsonb *live);
extern Jsonb *pgd_supervisor_owned(const Jsonb *live);
extern char *pgd_supervisor_edits(const Jsonb *before, const Jsonb *after);

#endif
