#ifndef PGD_LOAD_PLAN_ARCHIVE_H
#define PGD_LOAD_PLAN_ARCHIVE_H

#include "catalog/contract.h"
#include "model/ledger_entry.h"

/* The archives that one plan needs.  All but the first two members start as zeros. */
typedef struct PgdArchiving
{
	const PgdContract *contract;
	const PgdDefinition *definition;
	bool has_read;
	List *drops;
} PgdArchiving;

extern void pgd_archive_plan_bucket(PgdArchiving *archiving,
									const PgdLedgerEntry *entry);
extern List *pgd_archive_planned(const PgdArchiving *archiving);

#endif
