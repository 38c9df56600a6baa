#ifndef PGD_PROOF_H
#define PGD_PROOF_H

#include "model/tally.h"

extern Jsonb *pgd_proof_totals_query(const PgdDefinition *definition,
									 const List *intervals);
extern List *pgd_proof_totals(const PgdDefinition *definition,
							  const Jsonb *answer);
extern char *pgd_proof_total_text(const PgdField *field, const PgdTotal *total);
extern char *pgd_proof_total_difference(const PgdField *field,
										const PgdTotal *want,
										const PgdTotal *got);
extern char *pgd_proof_difference(const PgdDefinition *definition,
								  const PgdTally *expected,
								  const PgdTally *found);

extern Jsonb *pgd_proof_segments_query(const PgdDefinition *definition,
									   const List *intervals);
extern List *pgd_proof_new_segments(const Jsonb *answer, const char *time);
extern const char *pgd_proof_stored_type(const PgdField *field);
extern char *pgd_proof_wrong_type(const PgdDefinition *definition,
								  const List *segments);

extern Jsonb *pgd_proof_columns_query(const PgdDefinition *definition);
extern char *pgd_proof_missing_column(const PgdDefinition *definition,
									  const Jsonb *answer);

extern Jsonb *pgd_proof_published_query(const PgdDefinition *definition);
extern bool pgd_proof_unserved(const Jsonb *answer);
extern bool pgd_proof_same_sums(const PgdDefinition *definition,
								const PgdTally *expected,
								const PgdTally *found);

#endif
