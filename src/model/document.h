#ifndef PGD_MODEL_DOCUMENT_H
#define PGD_MODEL_DOCUMENT_H

#include "util/json.h"

extern text *pgd_document_encode(const char *json, bool parsed);
extern Jsonb *pgd_document_parse(const char *json);
extern List *pgd_document_query(const Jsonb *document, const char *path);

#endif
