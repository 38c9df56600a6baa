/*
 * ranges.c
 *		Sets of times, as a List of PgdRange that are in order and apart.
 */
#include "postgres.h"

#include "util/ranges.h"
#include "util/text.h"

/* Appends a range, unless it is empty.  pgd_ranges_merge() restores the order. */
List *
pgd_ranges_add(List *ranges, PgdRange range)
{
	if (range.since >= range.until)
		return ranges;
	ranges = lappend(ranges, palloc(sizeof(PgdRange)));
	*(PgdRange *) llast(ranges) = range;
	return ranges;
}

static int
compare_starts(const ListCell *a, const ListCell *b)
{
	int64 first = ((PgdRange *) lfirst(a))->since;
	int64 second = ((PgdRange *) lfirst(b))->since;

	return (first > second) - (first < second);
}

/* Sorts ranges, and joins those that are no more than gap apart. */
static List *
join_within(const List *ranges, int64 gap)
{
	List *sorted = list_copy(ranges);
	List *joined = NIL;

	list_sort(sorted, compare_starts);
	foreach_ptr(PgdRange, range, sorted)
	{
		PgdRange *last = joined ? llast(joined) : NULL;

		if (last && range->since - last->until <= gap)
			last->until = Max(last->until, range->until);
		else
			joined = pgd_ranges_add(joined, *range);
	}
	return joined;
}

/* Makes a set of any ranges. */
List *
pgd_ranges_merge(const List *ranges)
{
	return join_within(ranges, 0);
}

/* Covers a set with no more than most ranges, by closing its narrowest gaps. */
List *
pgd_ranges_reduce(const List *ranges, int most)
{
	List *fewer = list_copy(ranges);

	for (int64 gap = 1; list_length(fewer) > most; gap *= 2)
		fewer = join_within(fewer, gap);
	return fewer;
}

/* The part of a set that is within a range. */
List *
pgd_ranges_clip(const List *ranges, PgdRange to)
{
	List *clipped = NIL;

	foreach_ptr(PgdRange, range, ranges)
		clipped =
			pgd_ranges_add(clipped, (PgdRange){Max(range->since, to.since),
											   Min(range->until, to.until)});
	return clipped;
}

static int
compare_apart(const ListCell *a, const ListCell *b)
{
	const PgdRange *first = lfirst(a);
	const PgdRange *second = lfirst(b);

	return (first->since >= second->until) - (first->until <= second->since);
}

/* The range of a set that holds an instant, or NULL. */
const PgdRange *
pgd_ranges_find(const List *ranges, int64 instant)
{
	return pgd_list_search(ranges, &(PgdRange){instant, instant + 1},
						   compare_apart);
}

/* From the start of a set to its end; PGD_NO_TIME if it is empty. */
PgdRange
pgd_ranges_span(const List *ranges)
{
	if (ranges == NIL)
		return PGD_NO_TIME;
	return (PgdRange){((PgdRange *) linitial(ranges))->since,
					  ((PgdRange *) llast(ranges))->until};
}

/* Prints each range as Druid writes an interval. */
List *
pgd_ranges_intervals(const List *ranges)
{
	List *intervals = NIL;

	foreach_ptr(PgdRange, range, ranges)
		intervals = lappend(intervals, pgd_calendar_interval(*range));
	return intervals;
}
