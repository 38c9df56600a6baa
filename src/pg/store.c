/*
 * store.c
 *		Reads and writes contracts, their revisions and their history.
 *
 * Whoever holds a contract's lock may replace its rows.  DDL never waits for
 * that lock: without it, DDL only appends, and the next holder folds that in.
 * What a migration calls takes no predicate lock, and DDL no row lock either.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_extension.h"
#include "foreign/foreign.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/lineage.h"
#include "model/mapping.h"
#include "pg/catalog.h"
#include "pg/server.h"
#include "pg/store.h"

/* Kinds of object in our locks.  No lock of core's has these. */
#define LOCK_CONTRACT 0x6401
#define LOCK_NAME 0x6402

static bool
take_lock(Oid key, uint16 kind, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, key, kind);
	if (LockAcquire(&tag, ExclusiveLock, false, !wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

/* Until the transaction ends.  Load the contract afterwards. */
bool
pgd_store_lock(int id, bool wait)
{
	return take_lock(id, LOCK_CONTRACT, wait);
}

/* Keeps two transactions from both finding a name free. */
bool
pgd_store_lock_name(const char *name, bool wait)
{
	return take_lock((Oid) pgd_text_hash(name), LOCK_NAME, wait);
}

static PgdDefinition *
definition_in(const PgdContract *contract, const PgdRow *row)
{
	return pgd_definition_read(pgd_row_json(row, "definition"), contract->name);
}

/* A whole row stands as it is; the others can only add what they saw. */
static void
fold_pending(PgdContract *contract)
{
	List *rows = contract->pending_rows; /* the latest first */

	contract->seen = contract->accepted;
	contract->held = pgd_row_bool(pgd_sql_first(rows), "held");
	each (PgdRow, row, rows)
		if (pgd_row_bool(row, "whole"))
		{
			contract->seen = definition_in(contract, row);
			pgd_mapping_resolve(contract->seen);
			break;
		}
	for (int i = list_length(rows) - 1; i >= 0; i--)
		if (!pgd_row_bool(list_nth(rows, i), "whole"))
			contract->seen = pgd_lineage_follow(
				contract->accepted, contract->seen,
				definition_in(contract, list_nth(rows, i))->shape);
}

/* After a restore or pg_upgrade, finds again by name what OIDs stood for. */
static void
rebind(PgdContract *contract)
{
	PgdShape *last = contract->seen->shape;
	PgdShape *shape = NULL;
	PgdGuard guard;

	pgd_sql_become(pgd_sql_owner(), &guard);
	if (!last->missing)
		shape = pgd_catalog_shape(pgd_catalog_named(last->schema, last->name));
	pgd_sql_return(&guard);
	if (shape == NULL)
	{
		shape = pgd_catalog_missing(last);
		shape->oid = shape->owner = InvalidOid;
		shape->watched =
			list_make1_oid(pgd_catalog_name_key(last->schema, last->name));
	}
	if (contract->seen == contract->accepted)
		contract->seen = pgd_definition_copy(contract->accepted);
	pgd_lineage_rebind(contract->accepted, contract->seen, shape);
}

static void
read_binding(PgdContract *contract)
{
	PgdRow *row = pgd_sql_first(pgd_sql_lookup("binding", &contract->id, 1));

	contract->bound =
		row && (uint64) pgd_row_int(row, "system_id") == GetSystemIdentifier();
	contract->copy =
		row == NULL || pgd_row_bool(row, "copy") ||
		(contract->bound && pgd_row_int(row, "database") != MyDatabaseId);
	contract->owner = row ? (Oid) pgd_row_int(row, "owner")
						  : get_role_oid(contract->owner_name, true);
	if (contract->bound)
	{
		contract->server = (Oid) pgd_row_int(row, "server");
		contract->timeline = (int) pgd_row_int(row, "timeline");
		contract->proved_at = pgd_row_int(row, "proved_at");
		return;
	}
	contract->server = get_foreign_server_oid(contract->server_name, true);
	rebind(contract);
}

/* The id of the contract with exactly that name, or 0. */
int
pgd_store_named(const char *name)
{
	return (int) pgd_row_int(pgd_sql_first(pgd_sql_lookup_text(
								 "contract", "contract_name_key", name)),
							 "id");
}

/* InvalidOid if the contract or its owner is gone. */
Oid
pgd_store_owner(int id)
{
	PgdRow *binding = pgd_sql_first(pgd_sql_lookup("binding", &id, 1));
	PgdRow *row;

	if (binding)
		return (Oid) pgd_row_int(binding, "owner");
	row = pgd_sql_first(pgd_sql_lookup("contract", &id, 1));
	return row ? get_role_oid(pgd_row_text(row, "owner"), true) : InvalidOid;
}

/* NULL if there is none, or if a restore has brought only part of it so far. */
PgdContract *
pgd_store_load(int id)
{
	PgdContract *contract = palloc0(sizeof(PgdContract));
	PgdRow *row = pgd_sql_first(pgd_sql_lookup("contract", &id, 1));
	PgdRow *progress = pgd_sql_first(pgd_sql_lookup("progress", &id, 1));

	contract->revision_row = pgd_sql_first(pgd_sql_lookup("revision", &id, 1));
	if (row == NULL || progress == NULL || contract->revision_row == NULL)
		return NULL;
	contract->id = id;
	contract->name = pgd_row_text(row, "name");
	contract->owner_name = pgd_row_text(row, "owner");
	contract->server_name = pgd_row_text(row, "server");
	contract->started = pgd_row_bool(row, "started");
	contract->paused = pgd_row_bool(row, "paused");
	contract->sent = (int) pgd_row_int(progress, "sent");
	contract->serving = (int) pgd_row_int(progress, "serving");
	contract->surveyed = pgd_row_bool(progress, "surveyed");
	contract->accepted = definition_in(contract, contract->revision_row);
	contract->pending_rows = pgd_sql_lookup("pending", &id, 0);
	fold_pending(contract);
	read_binding(contract);
	return contract;
}

PgdDefinition *
pgd_store_revision(const PgdContract *contract, int revision)
{
	if (revision == contract->accepted->revision)
		return contract->accepted;
	return definition_in(
		contract, pgd_sql_first(pgd_sql("SELECT definition FROM druid.revision "
										"WHERE contract = $1 AND revision = $2",
										"ii", contract->id, revision)));
}

/* A version's last revision. */
PgdDefinition *
pgd_store_version(const PgdContract *contract, int version)
{
	return definition_in(
		contract, pgd_sql_first(pgd_sql("SELECT definition FROM druid.revision "
										"WHERE contract = $1 AND version = $2 "
										"ORDER BY revision DESC LIMIT 1",
										"ii", contract->id, version)));
}

/* The version that is queried; until one is verified, the latest. */
PgdDefinition *
pgd_store_serving(const PgdContract *contract)
{
	return contract->serving && contract->serving != contract->accepted->version
			   ? pgd_store_version(contract, contract->serving)
			   : contract->accepted;
}

PgdCluster *
pgd_store_cluster(const PgdContract *contract)
{
	return pgd_server_cluster(contract->server, contract->server_name,
							  contract->owner);
}

/* Until something has been sent, a breaking change only amends version 1. */
int
pgd_store_next_version(const PgdContract *contract)
{
	return contract->sent ? contract->accepted->version + 1 : 1;
}

/* A name without any "_v" and number at its end, as druid.revision.base_name. */
static char *
base_name(const char *name)
{
	char *base = pstrdup(name);
	char *suffix;

	while ((suffix = strrchr(base, '_')) != NULL && suffix[1] == 'v' &&
		   suffix[2] && suffix[2 + strspn(suffix + 2, "0123456789")] == '\0')
		*suffix = '\0';
	return base;
}

/* Is a row of druid.revision the last of its version? */
static bool
ends_version(const PgdRow *revision)
{
	int id = (int) pgd_row_int(revision, "contract");

	each (PgdRow, row, pgd_sql_lookup("revision", &id, 0))
		if (pgd_row_int(row, "version") == pgd_row_int(revision, "version"))
			return pgd_row_int(row, "revision") ==
				   pgd_row_int(revision, "revision");
	return false;
}

/*
 * The datasource that stands in the way of this one, or NULL: one with the same
 * name or, unless the contract has this base name already, another role's with it.
 */
static char *
rival_of(const PgdContract *contract, const char *datasource)
{
	char *base = base_name(datasource);
	bool has_base =
		contract->accepted &&
		strcmp(base_name(contract->accepted->datasource), base) == 0;

	each (PgdRow, row,
		  pgd_sql_lookup_text("revision", "revision_base_name_idx", base))
	{
		int id = (int) pgd_row_int(row, "contract");
		char *other = pgd_row_text(row, "datasource");
		bool clashes =
			strcmp(other, datasource) == 0
				? id != contract->id || contract->sent
				: !has_base &&
					  !has_privs_of_role(contract->owner, pgd_store_owner(id));

		if (clashes &&
			pgd_text_equal(
				pgd_row_text(pgd_sql_first(pgd_sql_lookup("contract", &id, 1)),
							 "server"),
				contract->server_name) &&
			ends_version(row))
			return other;
	}
	return NULL;
}

/*
 * NULL if the contract may take this datasource on its server.  Nobody else can
 * then take it until the transaction ends.
 */
PgdProblem *
pgd_store_claim(const PgdContract *contract, const char *datasource)
{
	PgdProblem *problem = palloc(sizeof(PgdProblem));
	char *rival;

	if (!XactReadOnly)
		pgd_store_lock_name(base_name(datasource), true);
	rival = rival_of(contract, datasource);
	if (rival == NULL)
		return NULL;
	*problem = (PgdProblem){
		ERRCODE_DUPLICATE_OBJECT,
		strcmp(rival, datasource) == 0
			? psprintf("datasource \"%s\" already belongs to a contract",
					   datasource)
			: psprintf(
				  "datasource \"%s\" differs from another role's \"%s\" only by a version's suffix",
				  datasource, rival),
		psprintf("Choose another with %s(..., datasource => '...').",
				 contract->id ? "druid_alter" : "druid_pin")};
	return problem;
}

/* Stores a new contract, which has no revision yet, and gives it its id. */
void
pgd_store_create(PgdContract *contract)
{
	contract->id = (int) pgd_row_int(
		pgd_sql_first(
			pgd_sql("INSERT INTO druid.contract (name, owner, server) "
					"VALUES ($1, $2, $3) RETURNING id",
					"ttt", contract->name, contract->owner_name,
					contract->server_name)),
		"id");
	pgd_sql("INSERT INTO druid.progress (contract) VALUES ($1)", "i",
			contract->id);
}

/* Writes all but the definitions.  Needs the lock. */
void
pgd_store_update(const PgdContract *contract)
{
	List *old = pgd_sql_lookup("contract", &contract->id, 1);

	pgd_sql_delete("contract", old);
	pgd_sql(
		"INSERT INTO druid.contract (id, name, owner, server, started, paused, "
		"pinned_at) VALUES ($1, $2, $3, $4, $5, $6, $7)",
		"itttbbT", contract->id, contract->name, contract->owner_name,
		contract->server_name, contract->started, contract->paused,
		pgd_row_int(pgd_sql_first(old), "pinned_at"));
	pgd_sql_delete("binding", pgd_sql_lookup("binding", &contract->id, 1));
	pgd_sql(
		"INSERT INTO druid.binding (contract, system_id, database, owner, server, "
		"copy, timeline, proved_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
		"ilooobiT", contract->id, (int64) GetSystemIdentifier(), MyDatabaseId,
		contract->owner, contract->server, contract->copy, contract->timeline,
		contract->proved_at);
}

void
pgd_store_watch(int id, const List *keys, const List *known)
{
	const ListCell *cell;

	foreach (cell, keys)
		if (!list_member_oid(known, lfirst_oid(cell)))
			pgd_sql("INSERT INTO druid.watch (key, contract) VALUES ($1, $2)",
					"ii", (int) lfirst_oid(cell), id);
}

static void
note_seen(PgdContract *contract, PgdDefinition *definition)
{
	pgd_store_watch(contract->id, definition->shape->watched,
					contract->seen ? contract->seen->shape->watched : NIL);
	contract->seen = definition;
}

/*
 * Makes a definition the accepted one, in place of what is pending.  Under the
 * latest revision's number, it replaces that revision.  Needs the lock.
 */
void
pgd_store_accept(PgdContract *contract, PgdDefinition *revision)
{
	PgdRow *replaced = contract->revision_row;
	Jsonb *json = pgd_definition_write(revision);

	if (pgd_row_int(replaced, "revision") != revision->revision)
		replaced = NULL;
	pgd_sql_delete("pending", contract->pending_rows);
	contract->pending_rows = NIL;
	contract->held = false;
	contract->accepted = revision;
	note_seen(contract, revision);
	if (pgd_json_equal(json, pgd_row_json(replaced, "definition")))
		return;
	if (replaced)
		pgd_sql_delete("revision", list_make1(replaced));
	pgd_sql(
		"INSERT INTO druid.revision (contract, revision, version, datasource, "
		"definition, accepted_at) VALUES ($1, $2, $3, $4, $5, $6)",
		"iiitjT", contract->id, revision->revision, revision->version,
		revision->datasource, json,
		replaced ? pgd_row_int(replaced, "accepted_at")
				 : GetCurrentTimestamp());
}

/* Records a candidate, unaccepted.  Load again before another write. */
void
pgd_store_pend(PgdContract *contract, PgdDefinition *candidate, bool held,
			   bool locked)
{
	Jsonb *json = pgd_definition_write(candidate);
	bool tidy = !locked || list_length(contract->pending_rows) == 1;

	if (tidy && held == contract->held &&
		pgd_json_equal(json, pgd_definition_write(contract->seen)))
		return;
	if (locked)
		pgd_sql_delete("pending", contract->pending_rows);
	pgd_sql("INSERT INTO druid.pending (contract, whole, held, definition) "
			"VALUES ($1, $2, $3, $4)",
			"ibbj", contract->id, locked, held, json);
	contract->held = held;
	note_seen(contract, candidate);
}

void
pgd_store_change(const PgdContract *contract, const PgdChange *change,
				 const char *action, const char *role, const char *statement)
{
	pgd_sql("INSERT INTO druid.change (contract, role, statement, revision, "
			"column_name, change, class, was, becomes, action) "
			"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
			"ittitttttt", contract->id, role, statement,
			contract->accepted->revision, change->column,
			pgd_change_codes[change->kind], pgd_class_names[change->class],
			change->was, change->becomes, action);
}
