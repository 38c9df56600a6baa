-- Bad input to druid_pin: each error has a SQLSTATE, the cause and the fix.
CALL helper.plain_ev();

-- The source.
CREATE SEQUENCE numbers;
CREATE TEMP TABLE scratch (ts timestamptz);
CALL refused($$SELECT druid_pin('evv')$$);
CALL refused($$SELECT druid_pin(NULL)$$);
CALL refused($$SELECT druid_pin('numbers')$$);
CALL refused($$SELECT druid_pin('ev_pkey')$$);
CALL refused($$SELECT druid_pin('scratch')$$);
CALL refused($$SELECT druid_pin('pg_stat_activity')$$);
CALL refused($$SELECT druid_pin('druid.job')$$);

-- The time.
CREATE TABLE timeless (n int, t text);
CREATE TABLE twice (created timestamptz, updated timestamp, born date);
CALL refused($$SELECT druid_pin('timeless')$$);
CALL refused($$SELECT druid_pin('twice')$$);
CALL refused($$SELECT druid_pin('twice', 'craeted')$$);
CALL refused($$SELECT druid_pin('timeless', 'n')$$);
CALL refused($$SELECT druid_pin('timeless', 'n', 'iso')$$);
CALL refused($$SELECT druid_pin('timeless', 't')$$);
CALL refused($$SELECT druid_pin('timeless', 't', 'fortnights')$$);
CALL refused($$SELECT druid_pin('ev', time_zone => 'Mars/Olympus')$$);
CALL refused($$SELECT druid_pin('ev', time_zone => '+02')$$);

-- Columns.
CALL refused($$SELECT druid_pin('ev', dimensions => '{regoin}')$$);
CALL refused($$SELECT druid_pin('ev', exclude => '{nothing_like_it}')$$);
CALL refused($$SELECT druid_pin('ev', keys => '{NULL}')$$);
CALL refused($$SELECT druid_pin('ev', keys => '{id}', exclude => '{id}')$$);
CREATE TABLE reserved (ts timestamptz, __time int, "a,b" int);
CALL refused($$SELECT druid_pin('reserved')$$);
CALL refused($$SELECT druid_pin('reserved', exclude => '{__time}')$$);

-- Metrics.
CALL refused($$SELECT druid_pin('ev', metrics => '["qty"]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"fieldName": "qty"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "longSun", "fieldName": "qty"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "longSum"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "longSum", "feildName": "qty"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "longSum", "fieldName": "qyt"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "count", "fieldName": "qty"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "doubleSum", "fieldName": "note"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "longSum", "fieldName": "amount"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "longSum", "fieldName": "ts"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "count", "name": "__time"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "count", "name": ["n"]}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics => '[{"type": "count", "name": "region"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics =>
    '[{"type": "longMin", "fieldName": "qty"}, {"type": "longMax", "fieldName": "qty"}]')$$);
CALL refused($$SELECT druid_pin('ev', metrics =>
    '[{"type": "thetaSketch", "fieldName": "note", "size": "large"}]')$$);

-- Paths.
ALTER TABLE ev ADD props jsonb;
CALL refused($$SELECT druid_pin('ev', paths => '["city"]')$$);
CALL refused($$SELECT druid_pin('ev', paths => '{"city": "$.city"}')$$);
CALL refused($$SELECT druid_pin('ev', paths => '{"city": {"path": "$.city"}}')$$);
CALL refused($$SELECT druid_pin('ev', paths => '{"city": {"column": "note"}}')$$);
CALL refused($$SELECT druid_pin('ev', paths => '{"city": {"column": "props", "type": "text"}}')$$);
CALL refused($$SELECT druid_pin('ev', paths => '{"city": {"column": "props", "path": "$.[["}}')$$);
CALL refused($$SELECT druid_pin('ev', paths => '{"region": {"column": "props"}}')$$);

-- Granularities, policies and the rest.
CALL refused($$SELECT druid_pin('ev', query_granularity => 'minuet')$$);
CALL refused($$SELECT druid_pin('ev', segment_granularity => 'all')$$);
CALL refused($$SELECT druid_pin('ev', segment_granularity => 'none')$$);
CALL refused($$SELECT druid_pin('ev', query_granularity => 'month')$$);
CALL refused($$SELECT druid_pin('ev', query_granularity => 'week', segment_granularity => 'month')$$);
CALL refused($$SELECT druid_pin('ev', on_add => 'yes')$$);
CALL refused($$SELECT druid_pin('ev', on_breaking => 'quarentine')$$);
CALL refused($$SELECT druid_pin('ev', on_delete => '')$$);
CALL refused($$SELECT druid_pin('ev', refresh => '-1 min')$$);
CALL refused($$SELECT druid_pin('ev', lookback => '200 years')$$);
CALL refused($$SELECT druid_pin('ev', tuning => '[1]')$$);
CALL refused($$SELECT druid_pin('ev', tuning => '{"partitionsSpec": {"type": "hash"}}')$$);
CALL refused($$SELECT druid_pin('ev', tuning => jsonb_build_object('a', repeat('x', 2000000)))$$);
CALL refused($$SELECT druid_pin('ev', tuning => '{"partitionsSpec": {"type": "range"}}')$$);
CALL refused($$SELECT druid_pin('ev', tuning => '{"maxRowsInMemmory": 5,
    "partitionsSpec": {"type": "hashed", "partitionDimensions": ["regoin"]}}')$$);

-- Files.
CALL refused($$SELECT druid_pin('ev', input => '{"type": "s3", "prefix": "s3://b/{yyyy-MM-dd}/"}')$$);
CALL refused($$SELECT druid_pin('ev', input => '{"format": "csv",
    "inputSource": {"type": "local", "baseDir": "/d/{yyyy-MM-dd}"}}')$$);
CALL refused($$SELECT druid_pin('ev', input => '{"type": "local", "baseDir": "/d/{YYYY-MM-DD}",
    "intervals": ["2026-07-01/2026-08-01"]}')$$);
CALL refused($$SELECT druid_pin('ev', input => '{"ioConfig": {"inputFormat": "cvs",
    "inputSource": {"type": "local", "baseDir": "/d/{yyyy-MM-dd}"}}}')$$);

-- Specs.
CALL refused($$SELECT druid_validate('ev', '{"query": "REPLACE INTO ev OVERWRITE ALL ..."}')$$);
CALL refused($$SELECT druid_adopt('ev', '{"type": "compact", "dataSource": "ev"}')$$);
SELECT format, severity, message
FROM unnest(ARRAY['ISO', 'yyyy-MM-dd''T''HH:mm', 'yyyy-DDD', 'yyyy-mm-dd', 'YYYY-MM-DD', 'unix']) format
LEFT JOIN druid_validate('ev', jsonb_set('{"spec": {"dataSchema": {"timestampSpec": {}}}}',
    '{spec,dataSchema,timestampSpec,format}', to_jsonb(format))) ON path ~ 'format$';

-- Names.
CALL refused($$SELECT druid_pin('ev', name => ' ')$$);
CALL refused($$SELECT druid_pin('ev', datasource => 'a/b')$$);
CALL refused($$SELECT druid_pin('ev', datasource => '.hidden')$$);
SELECT count(*) AS contracts_so_far FROM druid.contracts;
CALL pin('ev');
CALL refused($$SELECT druid_pin('ev')$$);
CALL refused($$SELECT druid_pin('twice', 'created', datasource => 'ev')$$);
CALL refused($$SELECT druid_evolve('evv')$$);
CALL refused($$SELECT druid_unpin(NULL)$$);

BEGIN READ ONLY;
CALL refused($$SELECT druid_pin('twice', 'created')$$);
CALL refused($$SELECT druid_evolve('ev')$$);
SELECT count(*) FROM druid_drift('ev');
COMMIT;
