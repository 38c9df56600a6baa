#ifndef PGD_SPEC_H
#define PGD_SPEC_H

#include "model/load.h"

/* Every token starts so, which lets us find one in a log message. */
#define PGD_TOKEN_PREFIX "pgdruid-token-"
#define PGD_TOKEN_BYTES 16

/* How a task reaches its rows in PostgreSQL. */
typedef struct PgdAccess
{
	const char *url;
	const char *user;
	const char *password;
	int64 job;
	const char *token;
} PgdAccess;

/* What differs between tasks that read different things. */
typedef struct PgdFeed
{
	Jsonb *io;		  /* ioConfig */
	Jsonb *timestamp; /* timestampSpec */
	List *transforms;
	List *metrics;
	Jsonb *filter;
	Jsonb *discovery; /* more keys for dimensionsSpec */
	bool stored;	  /* the rows come from a datasource, already transformed */
} PgdFeed;

extern Jsonb *pgd_spec_task(const PgdDefinition *definition, const char *id,
							const List *intervals, const PgdFeed *feed);
extern PgdFeed *pgd_spec_row_feed(const PgdDefinition *definition,
								  bool debezium);
extern PgdFeed *pgd_spec_table_feed(const PgdDefinition *definition,
									const PgdLoad *load,
									const PgdAccess *access);
extern Jsonb *pgd_spec_supervisor(const PgdDefinition *definition,
								  const PgdFeed *feed,
								  const Jsonb *tuning_config);
extern Jsonb *pgd_spec_metric(const PgdField *field);
extern Jsonb *pgd_spec_transform(const char *name, const char *expression);
extern char *pgd_spec_identifier(const char *name);

#endif
