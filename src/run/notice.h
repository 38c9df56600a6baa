#ifndef PGD_NOTICE_H
#define PGD_NOTICE_H

#include "run/activity.h"
#include "run/settle.h"

extern const PgdActivityKind pgd_notice_kind;

/* Whether Druid's jdbc_url leads to this database. */
typedef enum PgdHome
{
	PGD_HOME_PROVEN,
	PGD_HOME_DOUBTFUL, /* nothing more is sent before a probe */
	PGD_HOME_ELSEWHERE /* nothing more is sent before druid_resume */
} PgdHome;

extern void pgd_notice_home(int id, PgdHome home);
extern void pgd_notice_lock(int id);
extern PgdAssessment *pgd_notice_look(int id);

#endif
