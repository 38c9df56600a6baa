#ifndef PGD_STREAM_SUPERVISOR_H
#define PGD_STREAM_SUPERVISOR_H

#include "worker/step.h"

extern const PgdWorkKind pgd_stream_work;

#endif
