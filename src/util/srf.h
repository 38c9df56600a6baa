#ifndef PGD_UTIL_SRF_H
#define PGD_UTIL_SRF_H

#include "fmgr.h"
#include "utils/tuplestore.h"

#include "util/json.h"

extern void pgd_srf_add_row(FunctionCallInfo fcinfo, const Jsonb *row);

#endif
