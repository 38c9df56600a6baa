#ifndef PGD_DRUID_BROKER_H
#define PGD_DRUID_BROKER_H

#include "druid/client.h"
#include "model/fingerprint.h"

extern Jsonb *pgd_broker_totals_query(const PgdDefinition *definition,
									  const List *intervals);
extern List *pgd_broker_totals(const PgdDefinition *definition,
							   const Jsonb *answer);
extern char *pgd_broker_total_text(const PgdField *field,
								   const PgdTotal *total);
extern char *pgd_broker_total_difference(const PgdField *field,
										 const PgdTotal *want,
										 const PgdTotal *got);
extern char *pgd_broker_difference(const PgdDefinition *definition,
								   const PgdFingerprint *expected,
								   const PgdFingerprint *found);
extern Jsonb *pgd_broker_segments_query(const PgdDefinition *definition,
										const List *intervals);
extern List *pgd_broker_new_segments(const Jsonb *answer, const char *time);
extern const char *pgd_broker_stored_type(const PgdField *field);
extern char *pgd_broker_wrong_type(const PgdDefinition *definition,
								   const List *segments);
extern Jsonb *pgd_broker_columns_query(const PgdDefinition *definition);
extern char *pgd_broker_missing_column(const PgdDefinition *definition,
									   const Jsonb *answer);
extern Jsonb *pgd_broker_published_query(const PgdDefinition *definition);
extern bool pgd_broker_any_positive(const Jsonb *answer, const char *path);
extern bool pgd_broker_unserved(const Jsonb *answer);
extern bool pgd_broker_same_sums(const PgdDefinition *definition,
								 const PgdFingerprint *expected,
								 const PgdFingerprint *found);
extern PgdDruidRequest pgd_broker_request(const Jsonb *query);
extern Jsonb *pgd_broker_rows(const PgdCall *call);
extern bool pgd_broker_any_published(const Jsonb *answer);
extern List *pgd_broker_segment_intervals(const List *segments);

#endif
