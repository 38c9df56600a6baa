-- druid_pin and druid_unpin: defaults, every argument, and input as it is typed.
CALL helper.plain_ev();
CREATE VIEW settings AS
SELECT key, value FROM druid.contracts c, jsonb_each_text(to_jsonb(c))
WHERE key NOT IN ('owner', 'pinned_at') AND value IS NOT NULL ORDER BY key;

SELECT druid_pin('ev');
TABLE settings;
TABLE summary;
SELECT druid_unpin('ev');
SELECT count(*) FROM druid.status;

ALTER TABLE ev ADD props jsonb, ADD "Seen At" timestamp;
SELECT druid_pin('app.ev', time_column => 'seen at', time_zone => 'europe/berlin',
    dimensions => '{REGION, region}', exclude => '{" note "}', keys => '{id}',
    metrics => '[{"type": "LONGSUM", "field_name": "Qty", "expression": null},
                 {"type": "thetaSketch", "name": "notes", "fieldName": "note", "size": 1024}]',
    query_granularity => '15 minutes', segment_granularity => 'P1M',
    paths => '{"city": {"column": "props", "path": "geo.city"},
               "age": {"column": "props", "type": "LONG"}}',
    on_add => 'Include', on_breaking => ' REJECT', on_delete => 'mirror',
    refresh => '30 s', lookback => '1 week', name => 'Everything',
    datasource => 'größe 1', server => 'druid',
    tuning => '{"maxRowsInMemory": 1000, "maxParseExceptions": 5,
                "partitionsSpec": {"type": "HASHED"}}');
TABLE settings;

-- A contract is found by its name in any case, or by its source's.
SELECT count(*) FROM druid_drift('everything');
SELECT count(*) FROM druid_drift(' "Everything" ');
SELECT count(*) FROM druid_drift('app.ev');
SELECT druid_unpin('EV');

-- Under rollup unique columns are left out, and the count finds a free name.
CALL start_over();
CREATE TABLE hits (id serial, token uuid UNIQUE, day date, count int, tags text[],
                   ok boolean, took interval, price numeric, body bytea);
SELECT druid_pin('hits', metrics => '{"type": "longSum", "fieldName": "count"}');

-- A second contract on a table: its datasource takes its name.
SELECT druid_pin('hits', name => 'raw_hits', dimensions => '{}');
TABLE summary;

-- Times that are numbers or text.
CREATE TABLE log (seconds bigint, written text);
SET client_min_messages = warning;
SELECT druid_pin('log', 'seconds', 'POSIX', name => 'a'),
       druid_pin('log', 'written', 'iso', name => 'b'),
       druid_pin('log', 'written', 'yyyy-MM-dd HH:mm', 'Asia/Tokyo', name => 'c');
SELECT name, time_column, time_format, time_zone FROM druid.contracts
WHERE source = 'app.log' ORDER BY name;
RESET client_min_messages;

-- Punctuation arrives under its exact name.
CREATE TABLE "Odd Table" (ts timestamptz, "a.b" int, "net (EUR)" int, "it's" int,
                          "x""y" int, "größe" int, "ok?" int, "a:b" int, " pad" int);
SELECT druid_pin('"Odd Table"', metrics => '{"type": "longSum", "fieldName": " pad"}');

-- A large table needs an index on its time.
CREATE TABLE large AS SELECT now() AS ts FROM generate_series(1, 100000);
ANALYZE large;
SET client_min_messages = warning;
SELECT druid_pin('large');
CREATE INDEX ON large (ts);
SELECT druid_pin('large', name => 'indexed');
RESET client_min_messages;

-- A pin that is rolled back leaves nothing.
CALL plain_ev();
BEGIN;
CALL pin('ev');
ROLLBACK;
ALTER TABLE ev DROP ts;
SELECT count(*) FROM druid.status;
