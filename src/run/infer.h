#ifndef PGD_INFER_H
#define PGD_INFER_H

#include "druid/ask.h"

extern Jsonb *pgd_infer_inputs(PgdPeer peer, const PgdDefinition *draft);

#endif
