#ifndef PGD_WIRE_H
#define PGD_WIRE_H

#include "model/definition.h"

extern bool pgd_wire_in_millis(const PgdType *type);
extern const char *pgd_wire_unreadable(const PgdType *type);
extern bool pgd_wire_ambiguous(const PgdType *from, const PgdType *to);
extern char *pgd_wire_path(const char *jsonpath);
extern char *pgd_wire_value(const PgdField *field, bool debezium);
extern char *pgd_wire_time(const PgdField *field, const Jsonb *settings,
						   bool debezium, const char **format);
extern const char *pgd_wire_advice(const PgdType *type);

#endif
