-- Who may see and do what.
\set VERBOSITY terse
CALL helper.start_over();
CREATE ROLE regress_druid_owner;
CREATE ROLE regress_druid_stranger;
CREATE ROLE regress_druid_monitor IN ROLE pg_monitor;
GRANT ALL ON SCHEMA app TO PUBLIC;

-- Pinning takes the table's ownership and USAGE on the server.
SET SESSION AUTHORIZATION regress_druid_owner;
CREATE TYPE reg AS ENUM ('eu');
CREATE TABLE ev (ts timestamptz, region reg, qty int);
GRANT ALL ON ev TO PUBLIC;
CALL refused($$SELECT druid_pin('ev')$$);
RESET SESSION AUTHORIZATION;
GRANT USAGE ON FOREIGN SERVER druid TO regress_druid_owner;
SET SESSION AUTHORIZATION regress_druid_owner;
CALL pin('ev');
ALTER TABLE ev ADD a int;
SELECT role, statement FROM druid.changes;

-- A role with no rights runs any DDL of its own, unheard of.
SET SESSION AUTHORIZATION regress_druid_stranger;
CREATE TEMP TABLE ev (ts timestamptz);
DROP TABLE pg_temp.ev;
CREATE TABLE own (id int PRIMARY KEY, region reg);
CREATE INDEX own_region ON own (region);
DROP INDEX own_region;
ALTER TABLE own ALTER id TYPE bigint USING id + 1;
CREATE MATERIALIZED VIEW own_view AS TABLE own;
CREATE UNIQUE INDEX ON own_view (id);
REFRESH MATERIALIZED VIEW CONCURRENTLY own_view;
TRUNCATE own;
DROP MATERIALIZED VIEW own_view;

-- To it, another's contract does not exist.
CREATE VIEW seen AS
SELECT (SELECT count(*) FROM druid.status) AS status,
       (SELECT count(*) FROM druid.contracts) AS contracts,
       (SELECT count(*) FROM druid.changes) AS changes,
       (SELECT count(*) FROM druid.jobs) AS jobs,
       (SELECT count(*) FROM druid_drift()) AS drift;
GRANT SELECT ON seen TO PUBLIC;
TABLE seen;
CREATE FUNCTION peek(text) RETURNS boolean LANGUAGE plpgsql COST 0.001 AS $$
BEGIN
    RAISE NOTICE 'saw %', $1;
    RETURN true;
END $$;
SELECT count(*) FROM druid.changes WHERE peek(statement);
CALL refused($$SELECT druid_pin('ev', name => 'mine')$$);
SELECT format('CALL refused(%L)', format('SELECT %s(''ev'')', name))
FROM unnest('{druid_alter, druid_unpin, druid_drift, druid_plan, druid_evolve, druid_load,
              druid_reindex, druid_wait, druid_pause, druid_resume, druid_sql,
              druid_verify, druid_diagnose}'::text[]) name \gexec
SELECT count(*) AS open_tables FROM pg_class
WHERE relnamespace = 'druid'::regnamespace AND relkind = 'r'
  AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE');
CALL refused($$SELECT druid.forget(1)$$);

-- pg_monitor sees all, and drives nothing.
SET SESSION AUTHORIZATION regress_druid_monitor;
TABLE seen;
CALL refused($$SELECT druid_evolve('ev')$$);

-- A stranger's table under the source's old name is not taken for it.
SET SESSION AUTHORIZATION regress_druid_owner;
ALTER TABLE ev RENAME TO events;
SET SESSION AUTHORIZATION regress_druid_stranger;
CREATE TABLE ev (ts timestamptz);
SET SESSION AUTHORIZATION regress_druid_owner;
SELECT state, source FROM druid.status JOIN druid.contracts USING (name);
CALL refused($$SELECT druid_alter('ev', source => 'app.ev')$$);
CALL refused($$SELECT druid_alter('ev', owner => 'regress_druid_stranger')$$);

-- Nobody can use "reject" to stop another's DDL: the contract is quarantined.
SET SESSION AUTHORIZATION regress_druid_stranger;
CREATE TYPE shared AS ENUM ('a');
SET SESSION AUTHORIZATION regress_druid_owner;
CREATE TABLE borrower (ts timestamptz, kind shared);
CALL pin('borrower', $$on_breaking => 'reject'$$);
SET SESSION AUTHORIZATION regress_druid_stranger;
ALTER TYPE shared RENAME VALUE 'a' TO 'b';
SET SESSION AUTHORIZATION regress_druid_owner;
SELECT state, role, class FROM druid.status JOIN druid.changes ON contract = name
WHERE name = 'borrower';

-- A view's code runs as its owner, restricted, whoever asks.
CREATE FUNCTION who() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'running as %', current_user;
    BEGIN
        RESET ROLE;
        SET SESSION AUTHORIZATION DEFAULT;
    EXCEPTION WHEN insufficient_privilege THEN
        RAISE NOTICE 'and cannot change that';
    END;
    RETURN current_user;
END $$;
CREATE VIEW v AS SELECT timestamptz '2024-01-01Z' AS ts, app.who();
CALL pin('v');
RESET SESSION AUTHORIZATION;
SELECT rows FROM druid_plan('v');

-- Objects that shadow ours or the system's are not used.
SET SESSION AUTHORIZATION regress_druid_owner;
CREATE FUNCTION shadow(text, text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE WARNING 'called as %', current_user;
    RETURN true;
END $$;
CREATE OPERATOR = (FUNCTION = shadow, LEFTARG = text, RIGHTARG = text);
CREATE TEMP TABLE pg_roles ();
SET search_path = app, pg_temp, pg_catalog, public;
ALTER TABLE events ADD b int;
SELECT druid_alter('ev', refresh => '1 min'), (druid_evolve('ev')).action, (druid_plan('ev')).rows;
SET search_path = app, helper, public;
DROP OPERATOR app.= (text, text);

-- Row security that would hide rows from the owner cannot be accepted.
ALTER TABLE events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CALL refused($$SELECT druid_evolve('ev')$$);
ALTER TABLE events NO FORCE ROW LEVEL SECURITY;
SELECT action FROM druid_evolve('ev');

-- A contract is handed over with its table.
RESET SESSION AUTHORIZATION;
ALTER TABLE events OWNER TO regress_druid_stranger;
SET SESSION AUTHORIZATION regress_druid_owner;
CALL refused($$SELECT druid_plan('ev')$$);
CALL refused($$SELECT druid_alter('ev', dimensions => '{qty}')$$);
RESET SESSION AUTHORIZATION;
CALL refused($$SELECT druid_alter('ev', owner => 'regress_druid_stranger')$$);
GRANT USAGE ON FOREIGN SERVER druid TO regress_druid_stranger;
SELECT druid_alter('ev', owner => 'regress_druid_stranger');
SELECT name, owner FROM druid.contracts ORDER BY name;

-- No secret is in a table, a view or a plan, even if it was set beside a change.
BEGIN;
ALTER USER MAPPING FOR PUBLIC SERVER druid OPTIONS (SET password 'web-secret') \;
ALTER TABLE events ADD c int;
COMMIT;
SELECT count(*) FILTER (WHERE content ~ 'secret') AS leaks,
       bool_or(content ~ 'ADD c int') AS searched
FROM (SELECT query_to_xml(format('SELECT t::text FROM druid.%I t', relname), true, false, '')::text
      FROM pg_class
      WHERE relnamespace = 'druid'::regnamespace AND relkind IN ('r', 'v')) t (content);
SELECT spec::text ~ 'secret' AS leaks FROM druid_plan('ev');

CALL start_over();
DROP OWNED BY regress_druid_owner, regress_druid_stranger;
DROP ROLE regress_druid_owner, regress_druid_stranger, regress_druid_monitor;
