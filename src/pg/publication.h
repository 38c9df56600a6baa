#ifndef PGD_PUBLICATION_H
#define PGD_PUBLICATION_H

#include "base/json.h"
#include "model/shape.h"

extern void pgd_publication_read(PgdShape *shape, const Jsonb *settings);

#endif
