#ifndef PGD_SOURCE_SAMPLE_H
#define PGD_SOURCE_SAMPLE_H

#include "model/shape.h"

extern bool pgd_sample_any(const PgdShape *shape);
extern List *pgd_sample(const PgdShape *shape, const PgdColumn *column);

#endif
