#ifndef PGD_STREAM_H
#define PGD_STREAM_H

#include "model/definition.h"

extern Jsonb *pgd_stream_clean(const Jsonb *given);
extern void pgd_stream_check(const Jsonb *settings);
extern bool pgd_stream_is(const Jsonb *settings);
extern bool pgd_stream_taken_over(const PgdDefinition *definition);
extern bool pgd_stream_debezium(const Jsonb *settings);
extern bool pgd_stream_verbatim(const Jsonb *settings);
extern bool pgd_stream_mendable(const PgdDefinition *definition);
extern bool pgd_stream_reads_table(const PgdDefinition *definition);
extern char *pgd_stream_topic(const Jsonb *input);
extern Jsonb *pgd_stream_follow(const Jsonb *settings, const PgdShape *from,
								const PgdShape *to);

#endif
