#ifndef PGD_DRUID_SPEC_SECRETS_H
#define PGD_DRUID_SPEC_SECRETS_H

#include "util/json.h"

extern Jsonb *pgd_spec_without_secrets(const Jsonb *json, List **removed);

#endif
