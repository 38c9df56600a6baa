/*
 * token.c
 *		Makes the tokens of druid.read(), and keeps them out of what the server
 *		shows and logs.
 *
 * A token's digits are a random part, a hash of the role that it is for, and a
 * signature.  The signature lets any process of this server or of a standby
 * tell a real token from a made-up one, with no transaction and in any
 * database.  It grants no access: only the hash in druid.task does.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "common/hmac.h"
#include "common/sha2.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "druid/spec.h"
#include "util/text.h"
#include "worker/token.h"

#define RANDOM_DIGITS ((size_t) PGD_TOKEN_BYTES * 2)
#define ROLE_DIGITS 8
#define SIGNED_DIGITS (RANDOM_DIGITS + ROLE_DIGITS)
#define SIGNATURE_DIGITS 8
#define DIGITS (SIGNED_DIGITS + SIGNATURE_DIGITS)

/*
 * The key is the random value in pg_control, which SQL cannot read.  The hash
 * needs a resource owner, and a message can be logged when there is none.
 */
static bool
sign(const char *digits, char *signature)
{
	ResourceOwner caller = CurrentResourceOwner;
	ResourceOwner owner = ResourceOwnerCreate(NULL, "pg_druid token");
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	pg_hmac_ctx *hmac;
	bool done;

	CurrentResourceOwner = owner;
	hmac = pg_hmac_create(PG_SHA256);
	done = pg_hmac_init(hmac, (const uint8 *) GetMockAuthenticationNonce(),
						MOCK_AUTH_NONCE_LEN) == 0 &&
		   pg_hmac_update(hmac, (const uint8 *) digits, SIGNED_DIGITS) == 0 &&
		   pg_hmac_final(hmac, digest, sizeof(digest)) == 0;
	pg_hmac_free(hmac);
	CurrentResourceOwner = caller;
	ResourceOwnerDelete(owner);
	if (done)
		hex_encode((const char *) digest, SIGNATURE_DIGITS / 2, signature);
	return done;
}

static char *
role_digits(const char *role)
{
	return psprintf("%0*x", ROLE_DIGITS,
					(uint32) pgd_text_hash(role ? role : ""));
}

/* A new token, for a task that logs in as a role. */
char *
pgd_token_issue(const char *role)
{
	char *digits =
		psprintf("%s%s", pgd_text_random(PGD_TOKEN_BYTES), role_digits(role));
	char signature[SIGNATURE_DIGITS + 1] = {0};

	if (!sign(digits, signature))
		ereport(ERROR, (errcode(ERRCODE_INTERNAL_ERROR),
						errmsg("could not sign a token")));
	return psprintf(PGD_TOKEN_PREFIX "%s%s", digits, signature);
}

/* The digits of the first real token in a text, or NULL. */
static char *
find(const char *text)
{
	char signature[SIGNATURE_DIGITS];

	while (text && (text = strstr(text, PGD_TOKEN_PREFIX)) != NULL)
	{
		text += strlen(PGD_TOKEN_PREFIX);
		if (strspn(text, "0123456789abcdef") >= DIGITS &&
			sign(text, signature) &&
			memcmp(text + SIGNED_DIGITS, signature, SIGNATURE_DIGITS) == 0)
			return (char *) text;
	}
	return NULL;
}

/* Does a text hold a token that was issued for the role, however long ago? */
bool
pgd_token_is_for(const char *text, const char *role)
{
	const char *digits = find(text);

	return digits &&
		   memcmp(digits + RANDOM_DIGITS, role_digits(role), ROLE_DIGITS) == 0;
}

static void
mask(char *text)
{
	while ((text = find(text)) != NULL)
		memset(text, '*', DIGITS);
}

/*
 * The log takes its STATEMENT from debug_query_string.  That may not have been
 * parsed yet, so it is pointed at a masked copy.
 */
static void
mask_statement(void)
{
	char *copy;

	if (find(debug_query_string) == NULL)
		return;
	copy = MemoryContextStrdup(
		MessageContext ? MessageContext : TopMemoryContext, debug_query_string);
	mask(copy);
	debug_query_string = copy;
	pgstat_report_activity(STATE_RUNNING, copy);
}

/*
 * Masks the running statement for pg_stat_activity, and for what reads its text
 * when it ends, as pg_stat_statements does.
 */
void
pgd_token_mask_session(void)
{
	mask_statement();
	if (ActivePortal)
		mask((char *) ActivePortal->sourceText);
}

/* Masks all that the log will have of a message, in any of its formats. */
void
pgd_token_mask_report(ErrorData *error)
{
	char *texts[] = {error->message, error->detail,	 error->detail_log,
					 error->hint,	 error->context, error->internalquery};

	for (size_t i = 0; i < lengthof(texts); i++)
		mask(texts[i]);
	mask_statement();
}
