#ifndef PGD_INPUT_DEBEZIUM_PUBLICATION_H
#define PGD_INPUT_DEBEZIUM_PUBLICATION_H

#include "model/shape.h"

extern void pgd_debezium_read_publication(PgdShape *shape);

#endif
