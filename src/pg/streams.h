#ifndef PGD_STREAMS_H
#define PGD_STREAMS_H

#include "model/cut.h"
#include "pg/store.h"

/* A row of druid.stream; the install script says what each column means. */
typedef struct PgdStream
{
	int64 id;
	int contract;
	int version;

	List *cuts;
	int cut_revision;
	int64 holder; /* 0 unless that job is open */
	bool begun;
	bool whole;
	bool dirty;
	bool barred;
	Jsonb *offsets;

	Jsonb *sending;
	Jsonb *posted;
	Jsonb *owned;
	char *posted_after;
	char *read_until;
	bool suspended;
	bool seeding;
	bool resting;
	bool settled;

	bool failed;
	int attempts;
	TimestampTz acted_at;
	TimestampTz stopped_at;
	TimestampTz edited_at;
	Jsonb *discovered;
} PgdStream;

extern PgdStream *pgd_streams_get(int64 id);
extern PgdStream *pgd_streams_find(const PgdContract *contract, int version);
extern void pgd_streams_wake(int contract);
extern void pgd_streams_hold(int contract, int version, int64 job);
extern int64 pgd_streams_predecessor(const PgdContract *contract);

#endif
