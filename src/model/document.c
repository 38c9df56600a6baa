/*
 * document.c
 *		JSON from a row, which may be more than Druid or jsonb can hold.
 *
 * The json type checks only the syntax of its text.  So nothing here raises an
 * error for a value, which would fail the scan of all the rows around it.
 */
#include "postgres.h"

#include <math.h>

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "model/document.h"
#include "util/compat.h"

/* Some thousands of levels overflow Druid's stack, and fail its task. */
#define DEPTH_LIMIT 500

#define ESCAPE_DIGITS 4

/* Makes a lexer that does not decode escapes, as it would refuse \u0000. */
static JsonLexContext *
new_lexer(const char *json)
{
	return pgd_json_lexer(json, (int) strlen(json), GetDatabaseEncoding(),
						  false);
}

/* False at the end of the text, or at a token that is invalid or too deep. */
static bool
next_token(JsonLexContext *lexer, int *depth)
{
	CHECK_FOR_INTERRUPTS();
	if (json_lex(lexer) != JSON_SUCCESS)
		return false;
	if (lexer->token_type == JSON_TOKEN_OBJECT_START ||
		lexer->token_type == JSON_TOKEN_ARRAY_START)
		++*depth;
	else if (lexer->token_type == JSON_TOKEN_OBJECT_END ||
			 lexer->token_type == JSON_TOKEN_ARRAY_END)
		--*depth;
	return lexer->token_type != JSON_TOKEN_END && *depth <= DEPTH_LIMIT;
}

/* The code of the \u escape that starts here, or 0 if none does. */
static pg_wchar
escaped_code(const char *c)
{
	char digits[ESCAPE_DIGITS + 1] = {0};

	if (c[0] != '\\' || c[1] != 'u')
		return 0;
	memcpy(digits, c + 2, ESCAPE_DIGITS);
	return (pg_wchar) strtoul(digits, NULL, 16);
}

/*
 * Does a string have half of a surrogate pair? Druid cannot store one. It also
 * quotes it in the task's error, which the Overlord then cannot read, so that
 * no task starts again.
 */
static bool
has_lone_surrogate(const JsonLexContext *string)
{
	const char *c = string->token_start;

	while ((c = memchr(c, '\\', string->token_terminator - c)) != NULL)
	{
		if (is_utf16_surrogate_second(escaped_code(c)))
			return true;
		if (is_utf16_surrogate_first(escaped_code(c)))
		{
			c += 2 + ESCAPE_DIGITS;
			if (!is_utf16_surrogate_second(escaped_code(c)))
				return true;
		}
		c += 2;
	}
	return false;
}

/*
 * Does a key have a \u0000?  Druid's parser confuses a key that starts with one
 * and the same key without it, in every document that the process reads later.
 */
static bool
has_nul(const char *c, const char *end)
{
	for (; (c = memchr(c, '\\', end - c)) != NULL; c += 2)
		if (strncmp(c, "\\u0000", 2 + ESCAPE_DIGITS) == 0)
			return true;
	return false;
}

/* Does Druid's long or double hold it? */
static bool
fits_number(const JsonLexContext *number)
{
	char *end;

	errno = 0;
	(void) strtoll(number->token_start, &end, 10);
	return end == number->token_terminator
			   ? errno == 0
			   : isfinite(strtod(number->token_start, NULL));
}

/*
 * Returns the text to send, with quotes around each number that would overflow,
 * or NULL if Druid cannot hold the document.  If parsed is false, Druid stores
 * it as a string, in which any escape is harmless.
 */
text *
pgd_document_encode(const char *json, bool parsed)
{
	JsonLexContext *lexer = new_lexer(json);
	const char *copied = json;
	const char *previous = json;
	StringInfoData out;
	int depth = 0;

	initStringInfo(&out);
	while (next_token(lexer, &depth))
	{
		if (lexer->token_type == JSON_TOKEN_STRING && parsed &&
			has_lone_surrogate(lexer))
			return NULL;
		if (lexer->token_type == JSON_TOKEN_COLON && parsed &&
			has_nul(previous, lexer->token_start))
			return NULL;
		previous = lexer->token_start;
		if (lexer->token_type == JSON_TOKEN_NUMBER && !fits_number(lexer))
		{
			appendStringInfo(
				&out, "%.*s\"%.*s\"", (int) (lexer->token_start - copied),
				copied, (int) (lexer->token_terminator - lexer->token_start),
				lexer->token_start);
			copied = lexer->token_terminator;
		}
	}
	if (lexer->token_type != JSON_TOKEN_END)
		return NULL;
	appendStringInfoString(&out, copied);
	return cstring_to_text_with_len(out.data, out.len);
}

/* Returns NULL if jsonb cannot hold it, or if it is too deep for Druid. */
Jsonb *
pgd_document_parse(const char *json)
{
	JsonLexContext *lexer = new_lexer(json);
	int depth = 0;

	while (next_token(lexer, &depth))
		continue;
	return lexer->token_type == JSON_TOKEN_END ? pgd_json_try_input(json, true)
											   : NULL;
}

/* Returns what a jsonpath matches, with NULL for JSON's null. */
List *
pgd_document_query(const Jsonb *document, const char *path)
{
	Datum matches = DirectFunctionCall4(
		jsonb_path_query_array, PointerGetDatum(document),
		DirectFunctionCall1(jsonpath_in, CStringGetDatum(path)),
		JsonbPGetDatum(pgd_json("{}")), BoolGetDatum(true));

	return pgd_json_items(DatumGetJsonbP(matches), "");
}
