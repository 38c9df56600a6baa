-- Rare forms of time patterns, expressions, queries, intervals, paths and URLs.
-- test/t/090_fuzz.pl holds the same parsers against Druid's and PostgreSQL's.
CALL helper.plain_ev();
SET client_min_messages = error;
\pset format unaligned
\pset tuples_only on
\pset fieldsep ' | '

-- The hours in which a format finds these times.
CREATE FUNCTION hours(format text, VARIADIC times text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found text;
BEGIN
    CREATE TABLE written AS SELECT unnest(times) AS at, 'x'::text AS kind;
    PERFORM druid_pin('written', time_column => 'at', time_format => format,
                      segment_granularity => 'hour', lookback => '0');
    SELECT string_agg(i, ' ' ORDER BY i) INTO found
    FROM druid_plan('written'), jsonb_array_elements_text(spec #> '{spec,dataSchema,granularitySpec,intervals}') i;
    PERFORM druid_unpin('written');
    DROP TABLE written;
    RETURN found;
END $$;

SELECT hours($$yyyy-MM-dd HH 'o''clock'$$, $$2024-01-10 07 o'clock$$);
SELECT hours('yyyy-MM-dd HH:mm:ss.SSSSSS', '2024-01-10 07:00:00.123456', '2024-01-10 09:00:00.5');
SELECT hours('iso', '2024-01-10T07:30:00.5Z', '2024-01-10T09:30.5Z');
CALL refused($$SELECT hours('dd MMMM yyyy', '10 January 2024')$$);
CALL refused($$SELECT hours('''yyyy''-MM', 'yyyy-01')$$);

-- The errors in a spec, once one place under "spec" is changed.
CREATE FUNCTION errors(place text[], value jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(message, '; '), 'none')
    FROM druid_validate('ev', jsonb_set('{"type": "index_parallel", "spec": {
        "dataSchema": {"dataSource": "ev", "timestampSpec": {"column": "ts"},
            "dimensionsSpec": {"dimensions": ["region"]}, "granularitySpec": {},
            "transformSpec": {"transforms": [{"type": "expression", "name": "x", "expression": "1"}]}},
        "ioConfig": {"type": "index_parallel", "inputSource": {"type": "sql", "database": {}, "sqls": ["TABLE ev"]}}}}',
        'spec'::text || place, value))
    WHERE severity = 'error'
$$;

SELECT e, errors('{dataSchema,transformSpec,transforms,0,expression}', to_jsonb(e)) FROM unnest(ARRAY[
    'map((x) -> x + qty, <LONG>[1])', 'fold((x, y) -> x + y + z, ARRAY<LONG>[1], 0)', 'any(t -> t > 1, t)',
    E'nvl\t(qty, NaN) < Infinity + 2.e3', $$"it\'s"$$]) e;

SELECT q, errors('{ioConfig,inputSource,sqls,0}', to_jsonb('SELECT * FROM ev ' || q)) FROM unnest(ARRAY[
    '/* why? */', '-- why?', 'WHERE note = $$?$$', $$WHERE note = E'\'?'$$, $$WHERE to_jsonb(note) ?? 'a'$$,
    'WHERE id = ?', 'WHERE id = :_id', '/* :id */']) q;

SELECT i, errors('{dataSchema,granularitySpec,intervals}', jsonb_build_array(i)) FROM unnest(ARRAY[
    '2026-W01/2026-200', '2026-7-1/2026-8-1', '2026/20270', '2026-07-01/P1M',
    '2026-02-30/P1M', '2027/2026', 'July/August', '2026']) i;

-- A brace that is never closed is no pattern.
SELECT druid_pin('ev', lookback => '0', input => '{"type": "http", "intervals": "2026-07-03/2026-07-04",
    "uris": ["https://files/{yyyyMMdd}", "https://files/{yyyy"]}');
SELECT spec #> '{spec,ioConfig,inputSource}' FROM druid_plan('ev') WHERE since = '2026-07-03Z';
SELECT druid_unpin('ev');

-- A bucket has each of its paths once, in the order of time, however many they are.
SELECT druid_pin('ev', lookback => '0', segment_granularity => 'week', input => '{"type": "s3",
    "intervals": "2026-07-06/2026-07-13", "prefixes": ["s3://lake/{dd/HH/mm}/{yyyy-MM}", "s3://lake/{yyyy}"]}');
SELECT jsonb_array_length(p), p ->> 0, p ->> 1, p ->> 2, p ->> -1
FROM druid_plan('ev'), jsonb_path_query(spec, '$.spec.ioConfig.inputSource.prefixes') p WHERE since = '2026-07-06Z';
SELECT druid_unpin('ev');

-- A login is found in any URL of a list.
CALL refused($$SELECT druid_pin('ev', input => '{"topic": "ev",
    "consumerProperties": {"bootstrap.servers": "SSL://a:9092,SSL://me:hush@b:9092"}}')$$);
