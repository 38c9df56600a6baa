/*
 * binding.c
 *		Ties contracts to the OIDs of the database that they are in.
 *
 * A dump keeps names and loses OIDs and column numbers.  They must be found
 * again before the first DDL after a restore, or a rename there would look
 * like a drop and an add, and a USING would go unseen.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/timestamp.h"

#include "catalog/binding.h"
#include "catalog/server.h"
#include "catalog/sql.h"
#include "source/read_shape.h"
#include "util/compat.h"

/* Stores the OIDs that pgd_contract_load() found, and returns it reloaded. */
PgdContract *
pgd_binding_write(PgdContract *contract)
{
	PgdDefinition *seen = contract->seen;
	PgdShape *shape = seen->shape;
	bool pending = contract->pending_rows != NIL;
	bool quarantined = contract->quarantined;
	List *keys = list_make1_oid(contract->server);

	if (shape->former_name)
		keys = lappend_oid(keys, pgd_relation_name_key(shape->former_schema,
													   shape->former_name));
	pgd_sql("DELETE FROM druid.watch WHERE contract = $1", "i", contract->id);
	pgd_contract_watch(contract->id, list_concat(keys, shape->watched), NIL);
	pgd_contract_update(contract);
	pgd_contract_accept(contract, contract->accepted);
	if (pending)
		pgd_contract_add_pending(contract, seen, quarantined, true);
	return pgd_contract_load(contract->id);
}

static bool
looks_bound(void)
{
	PgdRow *last = pgd_sql_first(pgd_sql_lookup("binding", NULL, 1));

	if (last)
		return (uint64) pgd_row_int(last, "system_id") == GetSystemIdentifier();
	return pgd_sql_lookup("contract", NULL, 1) == NIL;
}

/*
 * Binds every contract, if that is still to do.  One lock covers them all, as
 * nobody writes to a contract before it is bound.
 */
void
pgd_binding_ensure(bool wait)
{
	if (XactReadOnly || looks_bound() || !pgd_contract_lock(0, wait))
		return;
	foreach_ptr(PgdContract, listed, pgd_contract_list())
	{
		PgdContract *contract = pgd_contract_load(listed->id);

		if (contract && !contract->bound)
			pgd_binding_write(contract);
	}
}

/* Updates the stored names of the owner and the server.  Needs the lock. */
void
pgd_binding_rename(PgdContract *contract)
{
	char *owner = GetUserNameFromId(contract->owner, true);
	char *server = pgd_server_name(contract->server);

	if ((owner == NULL || strcmp(owner, contract->owner_name) == 0) &&
		(server == NULL || strcmp(server, contract->server_name) == 0))
		return;
	contract->owner_name = owner ? owner : contract->owner_name;
	contract->server_name = server ? server : contract->server_name;
	pgd_contract_update(contract);
}

/* For the worker: records whether jdbc_url is known to lead to this database. */
void
pgd_binding_set_clone_status(int id, PgdCloneStatus status)
{
	PgdContract *contract;

	pgd_contract_lock_or_yield(id);
	contract = pgd_contract_load(id);
	if (contract == NULL)
		return;
	contract->copy = status == PGD_CLONE_YES;
	contract->timeline =
		status == PGD_CLONE_NO ? (int) pgd_current_timeline() : 0;
	contract->proved_at = status == PGD_CLONE_NO ? GetCurrentTimestamp() : 0;
	pgd_contract_update(contract);
}

/* Is any contract bound, or any trigger of one left?  If not, the worker has no work. */
bool
pgd_binding_any(void)
{
	return pgd_sql_lookup("binding", NULL, 1) ||
		   pgd_sql_lookup("logged_table", NULL, 1);
}
