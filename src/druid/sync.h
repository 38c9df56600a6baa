#ifndef PGD_DRUID_SYNC_H
#define PGD_DRUID_SYNC_H

#include "druid/client.h"
#include "druid/segments.h"
#include "model/definition.h"

/* A cluster, and how long to wait for it. */
typedef struct PgdSyncClient
{
	const PgdCluster *cluster;
	int timeout_ms;
} PgdSyncClient;

extern PgdCall *pgd_sync_call(PgdSyncClient client, PgdDruidRequest request);
extern List *pgd_sync_ranges(PgdSyncClient client,
							 const PgdDefinition *definition, PgdRange range);
extern List *pgd_sync_totals(PgdSyncClient client,
							 const PgdDefinition *definition, PgdRange *range);
extern PgdSegments *pgd_sync_segments(PgdSyncClient client,
									  const char *datasource, PgdRange range,
									  int columns);

#endif
