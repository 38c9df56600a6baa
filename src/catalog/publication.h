#ifndef PGD_CATALOG_PUBLICATION_H
#define PGD_CATALOG_PUBLICATION_H

#include "nodes/pg_list.h"

extern List *pgd_publication_list(Oid relid, bool own);

#endif
