/*
 * tally.c
 *		Fingerprints of buckets: counts, totals and hashes.
 *
 * A row's hash is made of (Druid name, value) pairs and skips nulls, so a
 * rename or a new empty column leaves it as it was.  A bucket's hash is the sum
 * of its rows', so that their order does not matter.  The hashes are stored:
 * to change how they are made is to reload every bucket.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "common/int.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/tally.h"

/* Druid's JDBC driver holds a whole result, at about these costs in bytes. */
#define ROW_COST 60
#define VALUE_COST 28

/*
 * This also numbers the hashes: how they are made here, and the encoding of the
 * values that go into them.  The upgrade test fails if either changes.
 */
#define TALLY_FORMAT 1

static const PgdMember total_members[] = {
	PGD_MEMBER("name", PgdTotal, name, TEXT, NULL),
	PGD_MEMBER("present", PgdTotal, present, INT64, NULL),
	PGD_MEMBER("bad", PgdTotal, bad, INT64, NULL),
	PGD_MEMBER("hash", PgdTotal, hash, INT64, NULL),
	PGD_MEMBER("whole", PgdTotal, whole, INT64, NULL),
	PGD_MEMBER("real", PgdTotal, real, REAL, NULL),
	PGD_MEMBER("weight", PgdTotal, weight, REAL, NULL),
	PGD_MEMBER("cap", PgdTotal, cap, INT64, NULL),
};
static const PgdRecord total_record = PGD_INNER_RECORD(PgdTotal, total_members);

static const PgdMember tally_members[] = {
	PGD_MEMBER("start", PgdTally, start, INT64, NULL),
	PGD_MEMBER("rows", PgdTally, rows, INT64, NULL),
	PGD_MEMBER("first", PgdTally, first, INT64, NULL),
	PGD_MEMBER("last", PgdTally, last, INT64, NULL),
	PGD_MEMBER("hash", PgdTally, hash, INT64, NULL),
	PGD_MEMBER("updates", PgdTally, updates, INT64, NULL),
	PGD_MEMBER("totals", PgdTally, totals, RECORDS, &total_record),
};
const PgdRecord pgd_tally_record =
	PGD_RECORD(PgdTally, tally_members, TALLY_FORMAT);

PgdWire
pgd_tally_wire(const PgdField *field)
{
	if (field->array || field->encoding <= PGD_AS_HEX ||
		field->encoding == PGD_AS_JSON)
		return PGD_WIRE_TEXT;
	return field->encoding <= PGD_AS_CLOCK ? PGD_WIRE_WHOLE : PGD_WIRE_REAL;
}

/* An empty tally, with a total for each field and the caps of another. */
PgdTally *
pgd_tally_new(int64 start, const List *fields, const PgdTally *caps)
{
	PgdTally *tally = palloc0(sizeof(PgdTally));

	tally->start = start;
	each (PgdField, field, fields)
	{
		PgdTotal *total = palloc0(sizeof(PgdTotal));
		PgdTotal *capped = pgd_tally_total(caps, field->name);

		total->name = field->name;
		total->seed = pgd_text_hash(field->name);
		total->cap = capped ? capped->cap : 0;
		tally->totals = lappend(tally->totals, total);
	}
	return tally;
}

static uint64
hash_word(uint64 word, uint64 seed)
{
	return hash_bytes_uint32_extended(
		(uint32) word, hash_bytes_uint32_extended((uint32) (word >> 32), seed));
}

static uint64
hash_value(PgdWire wire, const PgdValue *value, uint64 seed)
{
	uint64 bits = (uint64) value->whole;

	if (value->bad)
		return seed;
	if (wire == PGD_WIRE_TEXT)
		return hash_bytes_extended((unsigned char *) VARDATA_ANY(value->string),
								   (int) VARSIZE_ANY_EXHDR(value->string),
								   seed);
	if (wire == PGD_WIRE_REAL)
		memcpy(&bits, &value->real, sizeof(bits));
	return hash_word(bits, seed);
}

static void
fold_value(PgdTotal *total, PgdFold fold, PgdWire wire, const PgdValue *value)
{
	int64 *side = &total->sums[value->whole < 0];
	bool less = wire == PGD_WIRE_WHOLE ? value->whole < total->whole
									   : value->real < total->real;

	if (fold != PGD_FOLD_SUM)
	{
		if (total->present > 0 && less != (fold == PGD_FOLD_MIN))
			return;
		total->whole = wire == PGD_WIRE_WHOLE ? value->whole : 0;
		total->real = wire == PGD_WIRE_REAL ? value->real : 0;
		total->weight = fabs(total->real);
	}
	else if (wire == PGD_WIRE_WHOLE)
	{
		/* A query may sum any of the rows, so each side must fit by itself. */
		total->overflow |= pg_add_s64_overflow(*side, value->whole, side);
		total->whole = total->sums[0] + total->sums[1];
	}
	else
	{
		total->real += value->real;
		total->weight += fabs(value->real);
	}
}

/*
 * Counts one row, whose first value is its time, and returns its hash.  Values
 * beyond a cap are made null in place.
 */
uint64
pgd_tally_add(PgdTally *tally, const List *fields, PgdValue *values)
{
	int64 instant = values[0].whole;
	uint64 when = hash_word((uint64) instant, 0) | 1;
	uint64 row = 0;

	tally->first = tally->rows ? Min(tally->first, instant) : instant;
	tally->last = tally->rows ? Max(tally->last, instant) : instant;
	tally->rows++;
	tally->bytes += ROW_COST;
	for (int i = 0; i < list_length(fields); i++)
	{
		const PgdField *field = list_nth(fields, i);
		PgdTotal *total = list_nth(tally->totals, i);
		PgdValue *value = &values[i];
		PgdWire wire = pgd_tally_wire(field);
		uint64 hash;

		if (total->cap && !value->null &&
			(value->whole > total->cap || value->whole < -total->cap))
			value->null = value->bad = true;
		/* A count has no input, and yet a new one needs a load. */
		if (field->aggregator && field->aggregator->fold == PGD_FOLD_COUNT)
		{
			row += total->seed;
			total->hash = (int64) ((uint64) total->hash + total->seed * when);
		}
		if (value->null && !value->bad)
			continue;

		hash = hash_value(wire, value, total->seed);
		row += hash;
		total->hash = (int64) ((uint64) total->hash + hash * when);
		total->bad += value->bad;
		if (value->bad)
			continue;
		if (field->aggregator && field->aggregator->fold != PGD_FOLD_NONE)
			fold_value(total, field->aggregator->fold, wire, value);
		total->present++;
		tally->bytes += VALUE_COST;
		if (wire == PGD_WIRE_TEXT)
			tally->bytes += (int64) VARSIZE_ANY_EXHDR(value->string);
	}
	row = hash_word(row, 0);
	tally->hash = (int64) ((uint64) tally->hash + row);
	if (values[0].updated)
		tally->updates = (int64) ((uint64) tally->updates + row);
	return row;
}

/*
 * Gives each sum that overflowed a cap under which it cannot.  True if there
 * was one: the bucket must then be counted again.
 */
bool
pgd_tally_cap(PgdTally *tally)
{
	bool capped = false;

	each (PgdTotal, total, tally->totals)
		if (total->overflow)
		{
			total->cap = PG_INT64_MAX / (total->present + total->bad);
			capped = true;
		}
	return capped;
}

PgdTotal *
pgd_tally_total(const PgdTally *tally, const char *name)
{
	each (PgdTotal, total, tally ? tally->totals : NIL)
		if (strcmp(total->name, name) == 0)
			return total;
	return NULL;
}

/* Has the first tally values of a field that the other does not count? */
bool
pgd_tally_has_more(const PgdTally *tally, const PgdTally *than)
{
	each (PgdTotal, total, tally ? tally->totals : NIL)
		if (total->hash != 0 && pgd_tally_total(than, total->name) == NULL)
			return true;
	return false;
}

/* Are these the same rows, as far as the source's fields go? */
bool
pgd_tally_same(const PgdTally *loaded, const PgdTally *source)
{
	if (loaded == NULL || loaded->rows != source->rows)
		return false;
	if (loaded->hash == source->hash)
		return true;
	if (loaded->hash != 0 && !pgd_tally_has_more(loaded, source))
		return false;
	each (PgdTotal, total, source->totals)
	{
		PgdTotal *old = pgd_tally_total(loaded, total->name);

		if (total->hash != (old ? old->hash : 0))
			return false;
	}
	return true;
}

static int
compare_tallies(const ListCell *a, const ListCell *b)
{
	int64 first = ((PgdTally *) lfirst(a))->start;
	int64 second = ((PgdTally *) lfirst(b))->start;

	return (first > second) - (first < second);
}

/* In place, by time. */
List *
pgd_tally_sort(List *tallies)
{
	list_sort(tallies, compare_tallies);
	return tallies;
}

/* Searches tallies that are in order of time. */
PgdTally *
pgd_tally_find(const List *tallies, int64 start)
{
	int low = 0;
	int high = list_length(tallies);

	while (low < high)
	{
		int middle = (low + high) / 2;
		PgdTally *tally = list_nth(tallies, middle);

		if (tally->start == start)
			return tally;
		if (tally->start < start)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}
