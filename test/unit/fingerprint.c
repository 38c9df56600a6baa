/*
 * fingerprint.c
 *		How rows add up to a fingerprint, and when two are of the same rows.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "model/fingerprint.h"
#include "unit.h"

/*
 * Fields are named by one letter each.  A row is a digit for its time, and a
 * letter for each field's text, or "-" for null.
 */
static const struct
{
	const char *name;
	const char *loaded_fields;
	const char *loaded_rows;
	const char *fields;
	const char *rows;
	const char *verdict;
} comparisons[] = {
	/* clang-format off */
	{"the order of rows does not matter", "ab", "1xy 2zw", "ab", "2zw 1xy", "same"},
	{"nor that of columns", "ab", "1xy 2zw", "ba", "1yx 2wz", "same"},
	{"nor a new column that is null", "a", "1x 2y", "ab", "1x- 2y-", "same"},
	{"nor a dropped one that was null", "ab", "1x- 2y-", "a", "1x 2y", "same"},
	{"a new column's value does", "a", "1x 2y", "ab", "1x- 2yz", "different"},
	{"a changed value does", "a", "1x 2y", "a", "1x 2z", "different"},
	{"a changed time does", "a", "1x 2y", "a", "1x 3y", "different"},
	{"a value made null does", "a", "1x 2y", "a", "1x 2-", "different"},
	{"a doubled row does", "a", "1x", "a", "1x 1x", "different"},
	{"pairs of equal rows do not cancel out", "a", "1x 1x", "a", "1y 1y", "different"},
	{"values that trade columns differ", "ab", "1xy", "ab", "1yx", "different"},
	{"values that trade rows of one time differ", "ab", "1xy 1zw", "ab", "1xw 1zy", "different"},
	{"a dropped column leaves the rows the same", "ab", "1xy 2zw", "a", "1x 2z", "same, Druid has more"},
	{"it does not hide a change", "ab", "1xy 2zw", "a", "1x 2q", "different, Druid has more"},
	{"nor values that trade times", "ab", "1xy 2zw", "a", "1z 2x", "different, Druid has more"},
	{"nor a new column's value", "ab", "1xy", "ac", "1xy", "different, Druid has more"},
	/* clang-format on */
};

static PgdField time_field = {.name = PGD_TIME_FIELD,
							  .encoding = PGD_AS_MILLIS};

static PgdFingerprint *
fingerprint_of(const char *names, const char *rows)
{
	List *fields = list_make1(&time_field);
	int width = (int) strlen(names) + 1;
	PgdFingerprint *fingerprint;

	for (const char *name = names; *name; name++)
	{
		PgdField *field = palloc(sizeof(PgdField));

		*field = (PgdField){.name = pnstrdup(name, 1), .encoding = PGD_AS_TEXT};
		fields = lappend(fields, field);
	}
	fingerprint = pgd_fingerprint_new(0, fields, NULL);
	for (size_t at = 0; at < strlen(rows); at += width + 1)
	{
		PgdValue *values = palloc0(width * sizeof(PgdValue));

		values[0].integer = rows[at] - '0';
		for (int i = 1; i < width; i++)
			values[i] = (PgdValue){
				.null = rows[at + i] == '-',
				.string = cstring_to_text_with_len(rows + at + i, 1)};
		pgd_fingerprint_add(fingerprint, fields, values);
	}
	return fingerprint;
}

/* A metric's total over three rows, where 0 stands for null. */
static const struct
{
	const char *name;
	const char *aggregator;
	int64 values[3];
	const char *total;
} totals[] = {
	/* clang-format off */
	{"a sum skips nulls", "longSum", {5, 0, -7}, "-2 of 2"},
	{"a least value above zero", "longMin", {0, 7, 5}, "5 of 2"},
	{"a greatest value below zero", "longMax", {-7, -5, -6}, "-5 of 3"},
	{"a sum of doubles", "doubleSum", {5, 0, -7}, "-2 of 2"},
	{"the least double", "doubleMin", {7, 5, 6}, "5 of 3"},
	{"the greatest double", "doubleMax", {-7, 0, -5}, "-5 of 2"},
	{"a sum that just fits", "longSum", {PG_INT64_MAX - 1, 1, 0}, "9223372036854775807 of 2"},
	{"one that overflows leaves its large values out", "longSum", {PG_INT64_MAX, 1, 2}, "3 of 2, 1 left out"},
	{"also if only some of its rows overflow", "longSum", {-PG_INT64_MAX, PG_INT64_MAX, 1}, "1 of 1, 2 left out"},
	/* clang-format on */
};

static PgdFingerprint *
count_metric(const List *fields, const int64 *numbers,
			 const PgdFingerprint *caps)
{
	PgdFingerprint *fingerprint = pgd_fingerprint_new(0, fields, caps);

	for (int i = 0; i < lengthof(totals[0].values); i++)
		pgd_fingerprint_add(fingerprint, fields,
							(PgdValue[]){{0},
										 {.null = numbers[i] == 0,
										  .integer = numbers[i],
										  .real = (double) numbers[i]}});
	return fingerprint;
}

static char *
total_text(const char *aggregator, const int64 *numbers)
{
	bool whole = strncmp(aggregator, "long", 4) == 0;
	PgdField metric = {.name = "m",
					   .encoding = whole ? PGD_AS_LONG : PGD_AS_DOUBLE,
					   .aggregator = pgd_metric_aggregator(aggregator)};
	List *fields = list_make2(&time_field, &metric);
	PgdFingerprint *fingerprint = count_metric(fields, numbers, NULL);
	PgdTotal *total;

	if (pgd_fingerprint_cap(fingerprint))
		fingerprint = count_metric(fields, numbers, fingerprint);
	total = pgd_fingerprint_total(fingerprint, "m");
	return psprintf(
		INT64_FORMAT " of %d%s", whole ? total->integer : (int64) total->real,
		(int) total->present,
		total->bad ? psprintf(", %d left out", (int) total->bad) : "");
}

static void
test_search(void)
{
	List *sorted = pgd_fingerprint_sort(list_make3(
		pgd_fingerprint_new(2, NIL, NULL), pgd_fingerprint_new(-2, NIL, NULL),
		pgd_fingerprint_new(0, NIL, NULL)));
	PgdRange span = pgd_fingerprint_span(sorted, PGD_NO_TIME);
	List *found = NIL;

	for (int start = -3; start <= 3; start++)
		if (pgd_fingerprint_find(sorted, start))
			found = lappend(
				found,
				psprintf("%d",
						 (int) pgd_fingerprint_find(sorted, start)->start));
	expect("a search finds each start, and no other", pgd_text_join(found, " "),
		   "-2 0 2");
	expect("a span holds every start",
		   psprintf("%d/%d", (int) span.since, (int) span.until), "-2/3");
}

UNIT_TESTS(fingerprint)
{
	PgdFingerprint *whole = fingerprint_of("a", "5x 2y 8- 3z");

	for (EACH_ROW(row, comparisons))
	{
		PgdFingerprint *source = fingerprint_of(row->fields, row->rows);

		/* What was loaded comes back from the ledger. */
		PgdFingerprint *loaded =
			pgd_record_read(&pgd_fingerprint_record,
							pgd_record_write(&pgd_fingerprint_record,
											 fingerprint_of(row->loaded_fields,
															row->loaded_rows)));

		expect(row->name,
			   psprintf(
				   "%s%s",
				   pgd_fingerprint_same(loaded, source) ? "same" : "different",
				   pgd_fingerprint_has_more(loaded, source) ? ", Druid has more"
															: ""),
			   row->verdict);
	}
	for (EACH_ROW(row, totals))
		expect(row->name, total_text(row->aggregator, row->values), row->total);

	expect("rows and their times are counted",
		   psprintf("%d from %d to %d", (int) whole->rows, (int) whole->first,
					(int) whole->last),
		   "4 from 2 to 8");
	expect_int("the hashes of a bucket's parts add up to its own",
			   (int64) ((uint64) fingerprint_of("a", "3z 5x")->hash +
						(uint64) fingerprint_of("a", "8- 2y")->hash),
			   whole->hash);
	expect_int("a bucket that was never loaded is not the same",
			   pgd_fingerprint_same(NULL, whole), false);
	test_search();
}
