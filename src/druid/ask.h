#ifndef PGD_ASK_H
#define PGD_ASK_H

#include "model/cluster.h"
#include "model/segments.h"
#include "model/tally.h"

/* A cluster, and how long to wait for it. */
typedef struct PgdPeer
{
	const PgdCluster *cluster;
	int timeout_ms;
} PgdPeer;

extern Jsonb *pgd_ask_overlord(PgdPeer peer, const char *path, const char *name,
							   const char *rest, const char *type);
extern List *pgd_ask_stretches(PgdPeer peer, const PgdDefinition *definition,
							   PgdRange range);
extern List *pgd_ask_totals(PgdPeer peer, const PgdDefinition *definition,
							PgdRange *range);
extern PgdSegments *pgd_ask_segments(PgdPeer peer, const char *datasource,
									 PgdRange range, int columns);

#endif
