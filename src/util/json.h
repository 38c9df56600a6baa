#ifndef PGD_UTIL_JSON_H
#define PGD_UTIL_JSON_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#define PGD_JSON_MAX_DEPTH 64

extern Jsonb *pgd_json(const char *format, ...);
extern Jsonb *pgd_json_try_input(const char *text, bool lenient);
extern Jsonb *pgd_json_parse(const char *text);
extern char *pgd_json_print(const Jsonb *json);
extern bool pgd_json_too_deep(const char *text);

extern Jsonb *pgd_json_field(const Jsonb *object, const char *key);
extern Jsonb *pgd_json_get(const Jsonb *json, const char *path);
extern char *pgd_json_text(const Jsonb *json, const char *path);
extern int64 pgd_json_int(const Jsonb *json, const char *path);
extern double pgd_json_real(const Jsonb *json, const char *path);
extern bool pgd_json_bool(const Jsonb *json, const char *path);
extern bool pgd_json_is(const Jsonb *json, const char *path, const char *text);
extern List *pgd_json_items(const Jsonb *json, const char *path);
extern List *pgd_json_texts(const Jsonb *json, const char *path);
extern List *pgd_json_keys(const Jsonb *object);
extern const char *pgd_json_type(const Jsonb *json);
extern bool pgd_json_equal(const Jsonb *a, const Jsonb *b);

extern Jsonb *pgd_json_set(const Jsonb *object, const char *key,
						   const Jsonb *value);
extern Jsonb *pgd_json_object(const List *keys, const List *values);
extern Jsonb *pgd_json_merge(const Jsonb *under, const Jsonb *over);

#endif
