-- druid_alter: its changes are classified like DDL.
CALL helper.pinned_ev();
ALTER TABLE ev ADD props jsonb, ADD seen timestamp;
CALL mark_loaded('ev');

SELECT argument, dry_run(format('SELECT druid_alter(''ev'', %s)', argument)) FROM (VALUES
    ($$time_column => 'seen'$$),
    ($$time_zone => 'Asia/Tokyo'$$),
    ($$time_zone => 'Etc/UTC'$$),
    ($$time_format => 'millis'$$),
    ($$query_granularity => 'day'$$),
    ($$query_granularity => 'HOURLY'$$),
    ($$segment_granularity => 'month'$$),
    ($$reset => '{query_granularity}'$$),
    ($$datasource => 'events'$$),
    ($$keys => '{region}'$$),
    ($$reset => '{metrics}'$$)
) v (argument);

-- Changes that touch no value make no revision.
\set VERBOSITY terse
SELECT druid_alter('ev', on_add => 'ignore', on_breaking => 'version', on_delete => 'mirror',
    refresh => '1 min', lookback => '2 days', tuning => '{"maxRowsInMemory": 9}');
SELECT revision, on_add, on_breaking, on_delete, refresh, lookback, tuning FROM druid.contracts;
SELECT druid_alter('ev', reset => '{on_add, ON_BREAKING, on_delete, refresh, lookback, tuning}');
SELECT revision, on_add, on_breaking, on_delete, refresh, lookback, tuning FROM druid.contracts;

-- Dimensions and paths come and go.
CALL pinned_ev();
ALTER TABLE ev ADD props jsonb;
CALL mark_loaded('ev');
SELECT druid_alter('ev', reset => '{exclude}');
TABLE summary;
SELECT druid_alter('ev', dimensions => '{region}');
SELECT druid_alter('ev', paths => '{"city": {"column": "props", "path": "$.geo.city"}}');
SELECT dry_run($$SELECT druid_alter('ev', paths => '{"city": {"column": "props"}}')$$);
SELECT druid_alter('ev', dimensions => '{region, note}');
SELECT druid_alter('ev', dimensions => '{region}');
SELECT state, dimensions FROM summary;

-- A new metric is backfilled.  Another aggregator under an old name breaks.
CALL pinned_ev();
SELECT druid_alter('ev', metrics => metrics || '{"type": "longMax", "name": "most", "fieldName": "qty"}')
FROM druid.contracts;
SELECT druid_alter('ev', metrics => replace(metrics::text, 'doubleSum', 'doubleMax')::jsonb)
FROM druid.contracts;
SELECT state FROM summary;
SELECT action, version, datasource FROM druid_evolve('ev');
SELECT statement, column_name, class FROM druid.changes ORDER BY id;

-- The name, the datasource and the source.
CALL pinned_ev();
SELECT druid_alter('ev', name => 'events');
SELECT druid_alter('events', datasource => 'facts');
SELECT action, version, datasource FROM druid_evolve('events');
CALL mark_loaded('events');
CREATE TABLE archive (LIKE ev INCLUDING ALL);
SELECT druid_alter('events', source => 'archive');
SELECT action, version, datasource FROM druid_evolve('events');
ALTER TABLE ev DROP region;
SELECT name, source FROM druid.contracts;

-- Bad input changes nothing.
CALL pin('ev', $$name => 'second'$$);
CALL refused($$SELECT druid_alter('event', refresh => '1 s')$$);
CALL refused($$SELECT druid_alter('events', name => 'second')$$);
CALL refused($$SELECT druid_alter('events', datasource => 'second')$$);
CALL refused($$SELECT druid_alter('events', datasource => 'ev')$$);
CALL refused($$SELECT druid_alter('events', reset => '{metric}')$$);
CALL refused($$SELECT druid_alter('events', dimensions => '{regoin}')$$);
CALL refused($$SELECT druid_alter('events', time_column => 'note')$$);
CALL refused($$SELECT druid_alter('events', metrics => '{"type": "longSum", "fieldName": "amount"}')$$);
CALL refused($$SELECT druid_alter('events', source => 'ev_pkey')$$);
SELECT count(*) FROM druid_drift();

-- Where the mapping cannot follow, the hints lead out, pasted as they are.
CREATE PROCEDURE follow_hint() LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    PERFORM druid_evolve('ev');
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RAISE INFO E'%\n%', SQLERRM, hint;
    EXECUTE substring(hint FROM 'SELECT .*\)');
    CALL helper.follow_hint();
END $$;
ALTER PROCEDURE follow_hint SET SCHEMA helper;
CALL pinned_ev($$keys => '{id, region}'$$);
SET client_min_messages = error;
ALTER TABLE ev DROP qty, DROP id, DROP region, ALTER amount TYPE text;
CALL follow_hint();
SELECT version, metrics, keys FROM druid.contracts;
DROP PROCEDURE follow_hint;
