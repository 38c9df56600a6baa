#ifndef PGD_MODEL_CHECKSUM_H
#define PGD_MODEL_CHECKSUM_H

#include "model/fingerprint.h"

extern bool pgd_checksum_covers(const PgdField *field);
extern uint64 pgd_checksum_value(PgdJdbcType jdbc_type, const PgdValue *value);
extern int64 pgd_checksum_factor(uint64 seed);
extern uint64 pgd_checksum_row(int64 time, uint64 dimensions);

#endif
