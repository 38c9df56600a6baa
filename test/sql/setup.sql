-- What the other files share.  No worker runs in this database, and the server
-- is at port 0, where nothing can listen.
CREATE EXTENSION pg_druid;
ALTER DATABASE :"DBNAME" SET pg_druid.worker = off;
CREATE SERVER druid FOREIGN DATA WRAPPER pg_druid OPTIONS (
    overlord 'http://127.0.0.1:0', broker 'http://127.0.0.1:0',
    jdbc_url 'jdbc:postgresql://127.0.0.1:0/app');
CREATE USER MAPPING FOR PUBLIC SERVER druid OPTIONS (
    user 'admin', password 'web-secret',
    jdbc_user 'druid_reader', jdbc_password 'jdbc-secret');

CREATE SCHEMA helper;
GRANT USAGE ON SCHEMA helper TO PUBLIC;

-- No contracts, and an empty schema "app" at the head of search_path.
CREATE PROCEDURE helper.start_over() LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL client_min_messages = error;
    SET search_path = app, helper, public;
    SET TimeZone = 'UTC';
    SET DateStyle = 'ISO';
    SET IntervalStyle = 'postgres';
    PERFORM druid_unpin(name) FROM druid.contracts;
    DROP SCHEMA IF EXISTS app CASCADE;
    CREATE SCHEMA app;
END $$;

-- Leaves a contract as the worker does once its jobs are done.
CREATE PROCEDURE helper.mark_loaded(name text) LANGUAGE sql SECURITY DEFINER AS $$
    UPDATE druid.progress p SET sent = l.version, serving = l.version,
        compared_xid = txid_current() + 1
    FROM druid.latest l JOIN druid.contract c ON c.id = l.contract
    WHERE p.contract = c.id AND c.name = $1;
    DELETE FROM druid.job j USING druid.contract c
    WHERE j.contract = c.id AND c.name = $1;
$$;

-- Pins a source, with more arguments for druid_pin, as if Druid had its rows.
CREATE PROCEDURE helper.pin(source text, arguments text DEFAULT NULL)
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    name text;
BEGIN
    EXECUTE format('SELECT druid_pin(%L%s)', source, ', ' || arguments) INTO name;
    PERFORM druid_evolve(name);
    CALL mark_loaded(name);
END $$;

-- Starts over with table ev, and no contract.
CREATE PROCEDURE helper.plain_ev() LANGUAGE plpgsql AS $$
BEGIN
    CALL helper.start_over();
    CREATE TABLE ev (id bigint PRIMARY KEY, ts timestamptz NOT NULL, region text,
                     qty int, amount numeric(10, 2), note text);
    INSERT INTO ev VALUES (1, '2024-01-10 10:00Z', 'eu', 2, 1.50, 'a'),
                          (2, '2024-01-10 10:20Z', 'eu', 3, 2.25, 'b'),
                          (3, '2024-02-10 10:00Z', 'us', 5, 4.00, 'c');
END $$;

-- The same, pinned: dimension region; metrics n, qty and amount.
CREATE PROCEDURE helper.pinned_ev(arguments text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    CALL helper.plain_ev();
    CALL pin('ev', concat_ws(', ', $a$exclude => '{note}', query_granularity => 'hour',
        metrics => '[{"type": "count", "name": "n"},
                     {"type": "longSum", "name": "qty", "fieldName": "qty"},
                     {"type": "doubleSum", "name": "amount", "fieldName": "amount"}]'$a$,
        arguments));
END $$;

-- The drift that some statements would cause, or "none".  They are undone.
CREATE FUNCTION helper.dry_run(statements text) RETURNS text LANGUAGE plpgsql
SET client_min_messages = error AS $$
DECLARE
    drift text;
BEGIN
    EXECUTE statements;
    SELECT string_agg(concat_ws(' ', class || ':', column_name, change), '; ')
    INTO drift FROM druid_drift();
    RAISE SQLSTATE 'UNDO1';
EXCEPTION WHEN SQLSTATE 'UNDO1' THEN
    RETURN coalesce(drift, 'none');
END $$;

-- Shows the error of a statement that must fail, with its SQLSTATE.
CREATE PROCEDURE helper.refused(statement text) LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE statement;
    RAISE WARNING 'this was not refused';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RAISE INFO '%', concat_ws(E'\n       ', SQLSTATE || ' ' || SQLERRM, nullif(hint, ''));
END $$;

-- Each contract's state and latest revision, Druid's columns, and open jobs.
CREATE VIEW helper.summary AS
SELECT s.name, s.state, c.revision, c.datasource, c.dimensions,
       (SELECT string_agg(kind || CASE WHEN since IS NULL THEN ' recent' ELSE ' all' END,
                          ', ' ORDER BY id)
        FROM druid.jobs WHERE contract = s.name) AS jobs
FROM druid.status s JOIN druid.contracts c USING (name) ORDER BY s.name;
GRANT SELECT ON helper.summary TO PUBLIC;
