#ifndef PGD_SETTINGS_H
#define PGD_SETTINGS_H

#include "model/calendar.h"
#include "model/shape.h"

/* Leaves room for a version's suffix within what Druid's file names hold. */
#define PGD_MAX_DATASOURCE 128

extern Jsonb *pgd_settings_apply(const Jsonb *settings, const Jsonb *given,
								 const List *reset, const PgdShape *shape,
								 const char *contract);
extern Jsonb *pgd_settings_map_columns(const Jsonb *settings,
									   char *(*map)(char *name, void *arg),
									   void *arg);
extern bool pgd_settings_rollup(const Jsonb *settings);
extern bool pgd_settings_include_new(const Jsonb *settings);
extern const PgdGranularity *pgd_settings_bucket(const Jsonb *settings);
extern const char *pgd_settings_name_fault(const char *name);

#endif
