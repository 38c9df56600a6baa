/*
 * spec_secrets.c
 *		Takes what may be a secret out of a spec.
 */
#include "postgres.h"

#include "utils/formatting.h"

#include "druid/spec_secrets.h"
#include "util/compat.h"

static bool
is_secret(const char *key)
{
	static const char *const patterns[] = {
		"password",		"secret",		"accesskey",	 "token",
		"jaas",			"credential",	"authorization", "user.info",
		"keystore.key", "sharedaccess", "apikey",		 "api-key"};
	char *lower = asc_tolower(key, strlen(key));

	for (size_t i = 0; i < lengthof(patterns); i++)
		if (strstr(lower, patterns[i]))
			return true;
	return strcmp(lower, "key") == 0;
}

/*
 * A text without the login in any of its URLs, and without a query that signs
 * one.  It may be a list, or a URL that no parser takes.
 */
static char *
without_login(const char *text)
{
	const char *host;
	char *query;
	StringInfoData clean;

	if (strstr(text, "://") == NULL)
		return (char *) text;
	initStringInfo(&clean);
	while ((host = strstr(text, "://")) != NULL)
	{
		host += strlen("://");
		appendBinaryStringInfo(&clean, text, (int) (host - text));
		text = host;

		/* A password may hold an @ too. */
		for (const char *c = host; *c && *c != '/'; c++)
			if (*c == '@')
				text = c + 1;
	}
	appendStringInfoString(&clean, text);
	query = strchr(clean.data, '?');
	if (query &&
		(is_secret(query) || strstr(asc_tolower(query, strlen(query)), "sig")))
		*query = '\0';
	return clean.data;
}

/* A copy of any JSON without what may be a secret; their keys go to removed. */
Jsonb *
pgd_spec_without_secrets(const Jsonb *json, List **removed)
{
	const char *type = pgd_json_type(json);
	List *keys = pgd_json_keys(json);
	List *items = NIL;

	/* A provider names the variable that has the secret. */
	if (pgd_json_is(json, "type", "environment"))
		return (Jsonb *) json;
	if (strcmp(type, "string") == 0)
	{
		char *clean = without_login(pgd_json_text(json, ""));

		if (!pgd_json_is(json, "", clean))
			*removed = lappend(*removed, "the login in a URL");
		return pgd_json("%s", clean);
	}
	if (strcmp(type, "array") == 0)
	{
		foreach_ptr(Jsonb, item, pgd_json_items(json, ""))
			items = lappend(items, pgd_spec_without_secrets(item, removed));
		return pgd_json("%J", items);
	}
	foreach_ptr(char, key, keys)
	{
		Jsonb *value = pgd_json_field(json, key);

		bool secret =
			is_secret(key) && !pgd_json_is(value, "type", "environment");

		if (value && secret)
			*removed = lappend(*removed, key);
		items = lappend(
			items, secret ? NULL : pgd_spec_without_secrets(value, removed));
	}
	return keys ? pgd_json_object(keys, items) : (Jsonb *) json;
}
