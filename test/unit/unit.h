#ifndef PGD_UNIT_H
#define PGD_UNIT_H

#include "fmgr.h"

#include "util/text.h"

/* Begins the function that test/t/000_unit.pl calls for the file NAME.c. */
#define UNIT_TESTS(name)                                                       \
	static void run_##name(void);                                              \
	PG_FUNCTION_INFO_V1(test_##name);                                          \
	Datum test_##name(PG_FUNCTION_ARGS)                                        \
	{                                                                          \
		run_##name();                                                          \
		PG_RETURN_VOID();                                                      \
	}                                                                          \
	static void run_##name(void)

/* The head of a for loop over an array, with row pointing to each element. */
#define EACH_ROW(row, rows)                                                    \
	__typeof__(&(rows)[0]) row = (rows);                                       \
	row < (rows) + lengthof(rows);                                             \
	row++

extern void expect(const char *name, const char *got, const char *wanted);
extern void expect_int(const char *name, int64 got, int64 wanted);
extern int64 instant(const char *time);

#endif
