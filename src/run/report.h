#ifndef PGD_REPORT_H
#define PGD_REPORT_H

#include "run/settle.h"

extern void pgd_report_quarantine(const PgdAssessment *assessment);
extern void pgd_report_staging(const PgdContract *contract, bool full);
extern void pgd_report_ledger(const PgdContract *contract);
extern void pgd_report_unloaded(const PgdContract *contract,
								const List *forgotten);
extern void pgd_report_nulls(const PgdContract *contract, const List *names,
							 const char *why);
extern void pgd_report_unconverted(const PgdContract *contract,
								   const List *names, PgdRange range);
extern void pgd_report_takeover(const PgdContract *contract);
extern void pgd_report_failure(const PgdContract *contract);
extern void pgd_report_merged(const PgdContract *contract, const List *merged,
							  int64 job);

#endif
