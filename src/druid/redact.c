/*
 * redact.c
 *		Removes secrets from Druid's messages.
 *
 * Stars in place of a word that can be guessed would give it away.  So they
 * replace only what is secret by its position, and secrets that are too long to
 * be in a sentence by chance. A text in which a shorter one stands as a word is
 * not quoted at all.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "druid/http.h"
#include "druid/redact.h"
#include "druid/spec.h"
#include "util/text.h"

#define STARS "***"
#define LONG_SECRET 16
#define WITHHELD "(withheld, as it may hold a secret; see Druid's log)"

static char *
json_escaped(const char *text)
{
	char *quoted = pgd_spec_identifier(text);

	return pnstrdup(quoted + 1, strlen(quoted) - 2);
}

/* Returns a secret's escaped forms, longest first. Kafka's is escaped twice. */
static List *
spellings(const char *secret)
{
	char *once = json_escaped(secret);

	return *secret ? list_make3(json_escaped(once), once, pstrdup(secret))
				   : NIL;
}

static size_t
secret_length_at(const char *text, const List *secrets)
{
	size_t length = 0;

	foreach_ptr(char, secret, secrets)
		foreach_ptr(char, spelling, spellings(secret))
			if (strncmp(text, spelling, strlen(spelling)) == 0)
				length = Max(length, strlen(spelling));
	return length;
}

/* If a secret's key starts here, the opening quote of its value; else NULL. */
static const char *
quote_after_key(const char *text)
{
	static const char *const keys[] = {"password", "secretAccessKey",
									   "authorization"};

	for (size_t i = 0; i < lengthof(keys); i++)
		if (pg_strncasecmp(text, keys[i], strlen(keys[i])) == 0)
		{
			text += strlen(keys[i]);
			text += strspn(text, "\\\"' ");
			if (*text != ':' && *text != '=')
				return NULL;
			text += 1 + strspn(text + 1, "\\ ");
			return *text == '"' || *text == '\'' ? text : NULL;
		}
	return NULL;
}

static size_t
backslashes_before(const char *c)
{
	size_t count = 0;

	while (*--c == '\\')
		count++;
	return count;
}

/*
 * Where a quoted value ends, however often it has been escaped; at the end of
 * its line if it was truncated.
 */
static const char *
value_end(const char *quote, const List *secrets)
{
	size_t depth = backslashes_before(quote);
	const char *c = quote + 1 + secret_length_at(quote + 1, secrets);

	for (; *c && *c != '\n'; c++)
		if (*c == *quote && backslashes_before(c) % (2 * depth + 2) == depth)
			return c - depth;
	return c;
}

/* Masks tokens, the quoted values of secret keys, and long secrets. */
char *
pgd_redact_mask(const char *text, const List *secrets)
{
	StringInfoData out;
	char *masked;

	initStringInfo(&out);
	while (*text)
	{
		const char *quote = quote_after_key(text);

		if (quote)
		{
			appendBinaryStringInfo(&out, text, (int) (quote + 1 - text));
			appendStringInfoString(&out, STARS);
			text = value_end(quote, secrets);
		}
		else
			appendStringInfoChar(&out, *text++);
	}
	masked = out.data;
	for (char *c = masked; (c = strstr(c, PGD_TOKEN_PREFIX)) != NULL;)
	{
		c += strlen(PGD_TOKEN_PREFIX);
		memset(c, '*', strspn(c, "0123456789abcdef"));
	}
	foreach_ptr(char, secret, secrets)
		foreach_ptr(char, spelling,
					strlen(secret) >= LONG_SECRET ? spellings(secret) : NIL)
			masked = pgd_text_replace(masked, spelling, STARS);
	return masked;
}

static bool
is_letter_or_digit(char c)
{
	return !IS_HIGHBIT_SET(c) && isalnum((unsigned char) c);
}

/* A name such as org.apache.druid or druid_reader is one word. */
static bool
continues_word(const char *c, int step)
{
	return is_letter_or_digit(*c) ||
		   ((*c == '.' || *c == '_') && is_letter_or_digit(c[step]));
}

static bool
shows(const char *text, const char *secret)
{
	char *padded = psprintf("  %s", text);

	foreach_ptr(char, spelling, spellings(secret))
		for (char *c = padded + 2; (c = strstr(c, spelling)) != NULL; c++)
			if (strlen(secret) >= LONG_SECRET ||
				((!continues_word(c - 1, -1) || c[-2] == '\\') &&
				 !continues_word(c + strlen(spelling), 1)))
				return true;
	return false;
}

/* Returns the text masked, or a placeholder if a secret would still show. */
char *
pgd_redact_quote(const char *text, const List *secrets)
{
	char *masked = pgd_redact_mask(text, secrets);

	foreach_ptr(char, view,
				list_make3(masked, pgd_http_unescape(masked, false),
						   pgd_http_unescape(masked, true)))
		foreach_ptr(char, secret, secrets)
			if (shows(view, secret))
				return pstrdup(WITHHELD);
	return masked;
}
