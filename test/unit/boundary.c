/*
 * boundary.c
 *		Which boundaries between loads and a stream are kept, and their filters.
 *
 * The stream tests run these filters on Druid.
 */
#include "postgres.h"

#include "model/boundary.h"
#include "unit.h"
#include "util/calendar.h"

#define WEEK_MS (7 * PGD_MILLIS_PER_DAY)

static const struct
{
	const char *name;
	PgdBoundary old;
	PgdBoundary added;
	const char *left;
} additions[] = {
	/* clang-format off */
	{"a boundary replaces one with its range", {10, 20}, {10, 20}, "new"},
	{"or within it", {11, 19}, {10, 20}, "new"},
	{"one that begins earlier stays", {9, 20}, {10, 20}, "old new"},
	{"one that ends later stays", {10, 21}, {10, 20}, "old new"},
	{"for as long as Kafka keeps a record", {0, 5}, {10, 20, WEEK_MS - 1}, "old new"},
	{"and no longer", {0, 5}, {10, 20, WEEK_MS}, "new"},
	{"a snapshot of all time does not age", {PGD_TIME_MIN, PGD_TIME_MAX, .lsn = 1}, {10, 20, 9 * WEEK_MS}, "old new"},
	{"a snapshot of less does", {PGD_TIME_MIN, 5, .lsn = 1}, {10, 20, 9 * WEEK_MS}, "new"},
	{"so does all time with no snapshot", {PGD_TIME_MIN, PGD_TIME_MAX}, {10, 20, 9 * WEEK_MS}, "new"},
	{"a snapshot of all time replaces another", {PGD_TIME_MIN, PGD_TIME_MAX, .lsn = 1}, {PGD_TIME_MIN, PGD_TIME_MAX, .lsn = 2}, "new"},
	/* clang-format on */
};

static void
test_limit(void)
{
	PgdBoundary many[150] = {0};
	List *kept = NIL;

	for (int i = 0; i < lengthof(many); i++)
	{
		many[i] = (PgdBoundary){i, i + 1};
		kept = pgd_boundary_add(kept, &many[i]);
	}
	expect_int("a hundred are kept", list_length(kept), 100);
	expect_int("and those are the latest",
			   ((PgdBoundary *) linitial(kept))->since, 50);
}

UNIT_TESTS(boundary)
{
	PgdBoundary range = {-10, 20};
	PgdBoundary snapshot = {30,
							40,
							50,
							60,
							INT64CONST(9007199254740993),
							4294967295,
							list_make2_oid(7, 4294967290)};
	List *both = list_make2(&range, &snapshot);
	PgdBoundary *read = lsecond(pgd_boundary_read(pgd_boundary_write(both)));

	for (EACH_ROW(row, additions))
	{
		PgdBoundary old = row->old;
		PgdBoundary added = row->added;
		List *left = NIL;

		foreach_ptr(PgdBoundary, kept,
					pgd_boundary_add(list_make1(&old), &added))
			left = lappend(left, kept == &old ? "old" : "new");
		expect(row->name, pgd_text_join(left, " "), row->left);
	}
	test_limit();

	expect_int("a snapshot is read back as it was stored",
			   memcmp(read, &snapshot, offsetof(PgdBoundary, running)) == 0 &&
				   equal(read->running, snapshot.running),
			   true);
	expect("no boundary filters nothing", pgd_boundary_filter(NIL, "seen"), "");
	expect(
		"a range drops its time, and a snapshot only what it or an earlier one sees",
		pgd_boundary_filter(both, "seen"),
		" && (__time < -10 || __time >= 20) && (__time < 30 || __time >= 40 || seen > 1)");
	expect("with no snapshot, none sees a record",
		   pgd_boundary_first_to_see(NIL), "0");
	expect("snapshots are asked in order", pgd_boundary_first_to_see(both),
		   psprintf("if %s then 0 elif %s then 1 else 2 end",
					pgd_boundary_sees(&range), pgd_boundary_sees(&snapshot)));
}
