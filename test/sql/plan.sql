-- druid_plan: whole specs, with secrets masked.  It queues nothing.
CALL helper.plain_ev();
SET client_min_messages = error;
\pset format unaligned

SELECT druid_pin('ev', exclude => '{note}', query_granularity => 'hour',
    metrics => '[{"type": "count", "name": "n"},
                 {"type": "longSum", "name": "qty", "fieldName": "qty"},
                 {"type": "doubleSum", "name": "amount", "fieldName": "amount"}]');
SELECT action, version, datasource, since, until, rows, jsonb_pretty(spec) FROM druid_plan('ev');
TABLE summary;

-- After a rename Druid's name stays; after a break the plan is for the next version.
SELECT action FROM druid_evolve('ev');
CALL mark_loaded('ev');
BEGIN;
ALTER TABLE ev RENAME region TO area;
SELECT action, datasource, spec #> '{spec,dataSchema,dimensionsSpec,dimensions}' FROM druid_plan('ev');
ALTER TABLE ev ALTER area TYPE int USING length(area);
SELECT action, datasource, spec #> '{spec,dataSchema,dimensionsSpec,dimensions}' FROM druid_plan('ev');
ALTER TABLE ev DROP qty;
CALL refused($$SELECT druid_plan('ev')$$);
ROLLBACK;

-- No rollup, each kind of dimension, and tuning that tries to allow bad rows.
CREATE TABLE wide (ts timestamptz, n int, ok boolean, r real, price numeric(10, 2),
                   big numeric, id uuid, day date, tags text[], props jsonb);
SELECT druid_pin('wide', segment_granularity => 'month',
    paths => '{"city": {"column": "props", "path": "$.geo.city"}}',
    tuning => '{"maxParseExceptions": 9, "maxRowsInMemory": 1000}');
SELECT action, since, rows FROM druid_plan('wide');
INSERT INTO wide (ts) VALUES ('2024-02-29 12:00Z');
SELECT action, since, until, rows, jsonb_pretty(spec) FROM druid_plan('wide');
