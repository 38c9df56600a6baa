#ifndef PGD_MODEL_SETTINGS_H
#define PGD_MODEL_SETTINGS_H

#include "util/calendar.h"
#include "util/record.h"

typedef enum PgdOnBreaking
{
	PGD_ON_BREAKING_QUARANTINE,
	PGD_ON_BREAKING_VERSION,
	PGD_ON_BREAKING_REJECT
} PgdOnBreaking;

/* What an adopted spec had that the other settings cannot say; else all zero. */
typedef struct PgdOverrides
{
	const List *dimensions; /* each as the spec declared it, in its order */
	const List
		*derived; /* names of the dimensions and metrics that are no field */
	const List *metrics; /* that are not a plain aggregate of a column */
	const List *transforms;
	Jsonb *filter;
	const List *inputs; /* the columns that all these read */
	Jsonb *
		reads; /* for each derived name, the input's fields that it comes from */
	const List *orphans; /* names of the metrics whose input is in no column */
	Jsonb *
		extra_columns; /* of the segments, that loads do not fill; when each ends */
	bool
		uncounted; /* the segments cannot tell how many source rows they hold */
	bool no_rollup;	   /* the spec had it off */
	Jsonb *supervisor; /* if it was one, its input and tuning as they were */
	Jsonb
		*keys; /* that we do not know, by the part of the spec that had them */
	Jsonb *
		declared_types; /* the encoding that each declared dimension's column had */
} PgdOverrides;

/* The arguments of druid_pin.  Never changed: pgd_settings_with() makes another. */
typedef struct PgdSettings
{
	Jsonb *json; /* as stored */
	const struct PgdInputRoutine *input;

	char *datasource;
	char *time_column;
	char *time_format; /* NULL for a timestamp or a date */
	char *time_zone;
	bool has_dimensions; /* they were listed, even if none is left */
	const List *dimensions;
	const List *exclude;
	const List *keys;
	const List *metrics;
	Jsonb *paths;
	bool rollup;
	const PgdGranularity *query_granularity;
	const PgdGranularity *bucket;
	bool include_new; /* on_add */
	PgdOnBreaking on_breaking;
	bool mirror; /* on_delete */
	int64 refresh_ms;
	int64 lookback_ms;
	Jsonb *tuning;
	Jsonb *io_config; /* the argument "input" */
	char *format;
	bool adopted;
	PgdOverrides overrides;
} PgdSettings;

extern const PgdCodec pgd_settings_codec;
extern const PgdSettings *pgd_settings_parse(const Jsonb *json);
extern const PgdSettings *pgd_settings_with(const PgdSettings *settings,
											const char *name,
											const Jsonb *value);
extern const PgdSettings *
pgd_settings_map_columns(const PgdSettings *parsed,
						 char *(*map)(char *name, void *arg), void *arg);
extern List *pgd_settings_layout(const PgdSettings *settings);
extern bool pgd_settings_layout_moved(const PgdSettings *before,
									  const PgdSettings *after);

#endif
