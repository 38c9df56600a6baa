#ifndef PGD_CATALOG_BINDING_H
#define PGD_CATALOG_BINDING_H

#include "catalog/contract.h"

/* Is this database a clone of the one that Druid's jdbc_url leads to? */
typedef enum PgdCloneStatus
{
	PGD_CLONE_NO,
	PGD_CLONE_MAYBE, /* nothing more is sent before a probe */
	PGD_CLONE_YES	 /* nothing more is sent before druid_resume */
} PgdCloneStatus;

extern PgdContract *pgd_binding_write(PgdContract *contract);
extern void pgd_binding_ensure(bool wait);
extern void pgd_binding_rename(PgdContract *contract);
extern void pgd_binding_set_clone_status(int id, PgdCloneStatus status);
extern bool pgd_binding_any(void);

#endif
