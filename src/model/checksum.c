/*
 * checksum.c
 *		The sums by which the Broker shows that it has the table's very values.
 *
 * Each value counts as a number that a Druid expression can compute too; those are
 * in druid/totals.c.  A dimension's checksum is the sum of its numbers, and a bucket's
 * ties each row's numbers to its time.  All arithmetic wraps around, as Java's does.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "model/checksum.h"
#include "util/compat.h"

/* Does Druid store the field's values just as they are sent? */
bool
pgd_checksum_covers(const PgdField *field)
{
	return field->role == PGD_ROLE_DIMENSION && !field->hidden &&
		   !field->array && field->encoding != PGD_AS_JSON &&
		   (field->declared == NULL ||
			pgd_json_is(field->declared, "type",
						pgd_type_in_druid(field->encoding)));
}

/* Java's String.hashCode(), which is over UTF-16. */
static uint32
hash_code(const text *string)
{
	const char *bytes = VARDATA_ANY(string);
	int length = (int) VARSIZE_ANY_EXHDR(string);
	const char *utf8 = GetDatabaseEncoding() == PG_UTF8
						   ? bytes
						   : pg_server_to_any(bytes, length, PG_UTF8);
	const unsigned char *c = (const unsigned char *) utf8;
	const unsigned char *end = c + (utf8 == bytes ? length : strlen(utf8));
	uint32 hash = 0;

	while (c < end)
	{
		pg_wchar code = *c;
		int size = IS_HIGHBIT_SET(*c) ? pg_utf_mblen(c) : 1;

		if (size > 1 && size <= end - c)
			code = utf8_to_unicode(c);
		if (code > 0xFFFF)
		{
			hash = hash * 31 + 0xD800 + ((code - 0x10000) >> 10);
			code = 0xDC00 + (code & 0x3FF);
		}
		hash = hash * 31 + code;
		c += size;
	}
	return hash;
}

/* The number that a value counts as.  It must not be null. */
uint64
pgd_checksum_value(PgdJdbcType jdbc_type, const PgdValue *value)
{
	double real = value->real == 0 ? 0 : value->real; /* without its sign */
	uint64 bits;

	if (jdbc_type == PGD_JDBC_TEXT)
		return hash_code(value->string);
	if (jdbc_type == PGD_JDBC_BIGINT)
		return (uint64) value->integer;
	memcpy(&bits, &real, sizeof(bits));
	return bits;
}

/* What a field's numbers are multiplied by in a row, given the hash of its name. */
int64
pgd_checksum_factor(uint64 seed)
{
	return (int64) (seed >> 33) | 1;
}

/* What a row adds to its bucket's checksum.  The odd weight loses no bit. */
uint64
pgd_checksum_row(int64 time, uint64 dimensions)
{
	uint64 weight = (uint64) time * 2 + 1;

	return weight * (weight + dimensions);
}
