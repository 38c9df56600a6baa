/*
 * stream.c
 *		The settings of a contract whose input is Kafka or Kinesis.
 */
#include "postgres.h"
#include "mb/pg_wchar.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/input.h"
#include "model/stream.h"

#define KAFKA_EXAMPLE                                                          \
	"For example: {\"type\": \"kafka\", \"topic\": \"events\", \"consumerProperties\": {\"bootstrap.servers\": \"kafka:9092\"}}."

static void
require(bool condition, const char *message, const char *hint)
{
	if (!condition)
		pgd_text_refuse(message, hint);
}

static const char *
topic_key(const Jsonb *input)
{
	if (pgd_json_is(input, "type", "kinesis"))
		return "stream";
	return pgd_json_get(input, "topicPattern") ? "topicPattern" : "topic";
}

/* The topic, the pattern of topics, or Kinesis's stream. */
char *
pgd_stream_topic(const Jsonb *input)
{
	return pgd_json_text(input, topic_key(input));
}

/* Takes an ioConfig whose type has been cleaned. */
Jsonb *
pgd_stream_clean(const Jsonb *given)
{
	bool kafka = pgd_json_is(given, "type", "kafka");
	char *topic = pgd_stream_topic(given);
	Jsonb *properties = pgd_json_get(given, "consumerProperties");

	topic = pgd_text_trim(topic ? topic : "");
	require(
		*topic, psprintf("input names no %s", topic_key(given)),
		kafka
			? KAFKA_EXAMPLE
			: "For example: {\"type\": \"kinesis\", \"stream\": \"events\", \"endpoint\": \"kinesis.eu-west-1.amazonaws.com\"}.");
	require(!pgd_json_get(given, "topic") ||
				!pgd_json_get(given, "topicPattern"),
			"input has both a topic and a topicPattern", "Give one of them.");
	require(!kafka || pgd_json_field(properties, "bootstrap.servers") ||
				pgd_json_field(properties, "druid.dynamic.config.provider"),
			"input has no bootstrap.servers in consumerProperties",
			KAFKA_EXAMPLE);
	return pgd_json_set(given, topic_key(given), pgd_json("%s", topic));
}

bool
pgd_stream_is(const Jsonb *settings)
{
	return pgd_input_kind(settings) == PGD_INPUT_STREAM;
}

/* Was its supervisor running before the contract was? */
bool
pgd_stream_taken_over(const PgdDefinition *definition)
{
	return definition->version == 1 &&
		   pgd_json_get(definition->settings, "adopted.supervisor");
}

bool
pgd_stream_debezium(const Jsonb *settings)
{
	return pgd_json_is(settings, "format", "debezium");
}

/* Are its records read as an adopted spec read them, and not by our programs? */
bool
pgd_stream_verbatim(const Jsonb *settings)
{
	return pgd_json_get(settings, "adopted.supervisor") &&
		   pgd_stream_is(settings) && !pgd_stream_debezium(settings);
}

static bool
is_plain_json(const Jsonb *settings)
{
	Jsonb *format = pgd_json_get(settings, "input.inputFormat");

	return format == NULL || (pgd_json_is(format, "type", "json") &&
							  !pgd_json_items(format, "flattenSpec.fields"));
}

void
pgd_stream_check(const Jsonb *settings)
{
	bool stream = pgd_stream_is(settings);

	require(stream || !pgd_stream_debezium(settings),
			"format \"debezium\" needs a stream as input", KAFKA_EXAMPLE);
	require(
		!stream || pgd_stream_verbatim(settings) ||
			(!pgd_json_items(settings, "adopted.derived") &&
			 !pgd_json_items(settings, "adopted.transforms") &&
			 !pgd_json_get(settings, "adopted.filter")),
		"the adopted spec's transforms, filter and other fields cannot be used with this stream",
		"Drop them with reset => '{adopted}'.");
	require(
		!stream || pgd_stream_verbatim(settings) || is_plain_json(settings),
		"a stream's inputFormat must be json, with no flattenSpec",
		"Use format => 'debezium' for Debezium's envelope, and paths for nested fields. druid_adopt takes a supervisor with any inputFormat.");
}

/*
 * Is it a stream whose buckets can be loaded from the table instead?  An
 * adopted one's only can if the table gives the values that the records do.
 */
bool
pgd_stream_mendable(const PgdDefinition *definition)
{
	const Jsonb *settings = definition->settings;

	if (!pgd_stream_verbatim(settings))
		return pgd_stream_is(settings);
	each (PgdField, field, list_copy_tail(definition->fields, 1))
		if (field->column &&
			!pgd_adopted_sent_alike(field->column->type,
									pgd_json_text(field->declared, "type")))
			return false;
	return is_plain_json(settings) && pgd_adopted_comparable(definition) &&
		   !pgd_json_items(settings, "adopted.transforms") &&
		   !pgd_json_items(settings, "adopted.derived") &&
		   !pgd_json_get(settings, "adopted.keys.timestampSpec.column") &&
		   !pgd_json_bool(settings,
						  "adopted.keys.dimensionsSpec.useSchemaDiscovery") &&
		   !pgd_json_bool(settings,
						  "adopted.keys.dimensionsSpec.includeAllDimensions");
}

/* Do batch loads read the table, whether or not there is a stream as well? */
bool
pgd_stream_reads_table(const PgdDefinition *definition)
{
	return pgd_input_kind(definition->settings) == PGD_INPUT_TABLE ||
		   pgd_stream_mendable(definition);
}

/* The end of the name of a table's topic, as a pattern. */
static char *
topic_suffix(const PgdShape *shape)
{
	StringInfoData out;

	initStringInfo(&out);
	for (char *c = psprintf(".%s.%s", shape->schema, shape->name); *c;
		 c += pg_mblen(c))
		appendStringInfoChar(
			&out, !IS_HIGHBIT_SET(*c) &&
						  (isalnum((unsigned char) *c) || strchr(".-", *c))
					  ? *c
					  : '_');
	return pgd_text_replace(out.data, ".", "\\.");
}

/*
 * The settings after a table's name has changed.  Debezium then writes to a new
 * topic, or to the old one until its table.include.list follows; so both count.
 */
Jsonb *
pgd_stream_follow(const Jsonb *settings, const PgdShape *from,
				  const PgdShape *to)
{
	Jsonb *input = pgd_json_get(settings, "input");
	char *topic = pgd_json_text(input, "topic");
	char *pattern = topic ? pgd_text_replace(topic, ".", "\\.")
						  : pgd_json_text(input, "topicPattern");
	char *last;
	int prefix;

	if (!pgd_stream_debezium(settings) || pattern == NULL ||
		strcmp(topic_suffix(from), topic_suffix(to)) == 0)
		return (Jsonb *) settings;
	last = strrchr(pattern, '|') ? strrchr(pattern, '|') + 1 : pattern;
	prefix = (int) strlen(last) - (int) strlen(topic_suffix(from));
	if (prefix < 0 || strcmp(last + prefix, topic_suffix(from)) != 0)
		return (Jsonb *) settings;
	input = pgd_json_set(pgd_json_set(input, "topic", NULL), "topicPattern",
						 pgd_json("%s", psprintf("%s|%.*s%s", pattern, prefix,
												 last, topic_suffix(to))));
	return pgd_json_set(settings, "input", input);
}
