#ifndef PGD_STORE_H
#define PGD_STORE_H

#include "model/classify.h"
#include "model/cluster.h"
#include "pg/sql.h"

typedef struct PgdContract
{
	int id;
	char *name;
	Oid owner;
	char *owner_name; /* as stored, for a dump */
	Oid server;
	char *server_name;
	bool started;
	bool paused;

	bool bound; /* its stored OIDs are this database's */
	bool copy;	/* restored or cloned, and not yet resumed */
	int timeline;
	TimestampTz proved_at;

	int sent; /* the last version that had a task; 0 if none had */
	int serving;
	bool surveyed; /* all of its time has been compared with the table */

	PgdDefinition *accepted;
	PgdDefinition *seen; /* accepted itself, if nothing is pending */
	bool held;			 /* in quarantine */

	/* The rows that it was read from. */
	PgdRow *revision_row;
	List *pending_rows;
} PgdContract;

extern bool pgd_store_lock(int id, bool wait);
extern bool pgd_store_lock_name(const char *name, bool wait);
extern int pgd_store_named(const char *name);
extern Oid pgd_store_owner(int id);
extern PgdContract *pgd_store_load(int id);
extern PgdDefinition *pgd_store_revision(const PgdContract *contract,
										 int revision);
extern PgdDefinition *pgd_store_version(const PgdContract *contract,
										int version);
extern PgdCluster *pgd_store_cluster(const PgdContract *contract);
extern int pgd_store_next_version(const PgdContract *contract);
extern PgdProblem *pgd_store_claim(const PgdContract *contract,
								   const char *datasource);

extern void pgd_store_create(PgdContract *contract);
extern void pgd_store_update(const PgdContract *contract);
extern void pgd_store_accept(PgdContract *contract, PgdDefinition *revision);
extern void pgd_store_pend(PgdContract *contract, PgdDefinition *candidate,
						   bool held, bool locked);
extern void pgd_store_watch(int id, const List *keys, const List *known);
extern void pgd_store_change(const PgdContract *contract,
							 const PgdChange *change, const char *action,
							 const char *role, const char *statement);
extern PgdDefinition *pgd_store_serving(const PgdContract *contract);

#endif
