#ifndef PGD_SQL_H
#define PGD_SQL_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "datatype/timestamp.h"

#include "base/json.h"

/* What pgd_sql_become() must put back. */
typedef struct PgdGuard
{
	Oid user;
	int security;
	int settings;
} PgdGuard;

typedef struct PgdRow
{
	TupleDesc desc;
	HeapTuple tuple;
} PgdRow;

extern bool pgd_sql_installed(void);
extern Oid pgd_sql_owner(void);
extern void pgd_sql_become(Oid role, PgdGuard *guard);
extern void pgd_sql_set(const char *name, const char *value);
extern void pgd_sql_return(const PgdGuard *guard);

extern List *pgd_sql(const char *query, const char *types, ...);
extern PgdRow *pgd_sql_first(const List *rows);
extern List *pgd_sql_lookup(const char *table, const int32 *key, int limit);
extern List *pgd_sql_lookup_text(const char *table, const char *index,
								 const char *key);
extern void pgd_sql_delete(const char *table, const List *rows);

extern bool pgd_row_null(const PgdRow *row, const char *column);
extern bool pgd_row_bool(const PgdRow *row, const char *column);
extern int64 pgd_row_int(const PgdRow *row, const char *column);
extern char *pgd_row_text(const PgdRow *row, const char *column);
extern Jsonb *pgd_row_json(const PgdRow *row, const char *column);
extern int64 pgd_row_instant(const PgdRow *row, const char *column);
extern int pgd_row_enum(const PgdRow *row, const char *column,
						const char *const *names);

#endif
