#ifndef PGD_SOURCE_READ_SHAPE_H
#define PGD_SOURCE_READ_SHAPE_H

#include "model/shape.h"

extern PgdType *pgd_read_type(Oid oid, int32 typmod);
extern PgdShape *pgd_read_shape(Oid relid);
extern Oid pgd_relation_name_key(const char *schema, const char *name);
extern Oid pgd_relation_named(const char *schema, const char *name);
extern Oid pgd_relation_owner(Oid relid);
extern bool pgd_relation_is_temporary(Oid relid);
extern PgdShape *pgd_read_current_shape(const PgdShape *seen,
										Oid contract_owner,
										const char *time_column);
extern PgdShape *pgd_missing_shape(const PgdShape *seen);
extern bool pgd_relation_needs_index(Oid relid, int attnum);

#endif
