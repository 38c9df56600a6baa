#ifndef PGD_CATALOG_H
#define PGD_CATALOG_H

#include "model/shape.h"

extern PgdType *pgd_catalog_type(Oid oid, int32 typmod);
extern PgdShape *pgd_catalog_shape(Oid relid);
extern Oid pgd_catalog_name_key(const char *schema, const char *name);
extern Oid pgd_catalog_named(const char *schema, const char *name);
extern Oid pgd_catalog_owner(Oid relid);
extern bool pgd_catalog_is_temporary(Oid relid);
extern PgdShape *pgd_catalog_current(const PgdShape *seen, Oid contract_owner,
									 const char *time_column);
extern PgdShape *pgd_catalog_missing(const PgdShape *seen);
extern bool pgd_catalog_needs_index(Oid relid, int attnum);

#endif
