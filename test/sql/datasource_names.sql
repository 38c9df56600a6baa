-- Nobody can take the name that another role's next version needs.
\set VERBOSITY terse
CALL helper.pinned_ev();
CREATE ROLE regress_druid_other;
GRANT ALL ON SCHEMA app TO regress_druid_other;
GRANT USAGE ON FOREIGN SERVER druid TO regress_druid_other;
CALL pin('ev', $$name => 'later', datasource => 'sales_v2'$$);

SET SESSION AUTHORIZATION regress_druid_other;
CREATE TABLE own (ts timestamptz);
CALL refused($$SELECT druid_pin('own', datasource => 'ev_v2')$$);
CALL refused($$SELECT druid_pin('own', name => 'ev_v17')$$);
CALL refused($$SELECT druid_pin('own', datasource => 'ev_v2_v2')$$);
CALL refused($$SELECT druid_pin('own', datasource => 'sales')$$);
CALL pin('own');
CALL refused($$SELECT druid_alter('own', datasource => 'ev_v2')$$);
RESET SESSION AUTHORIZATION;
CREATE SERVER elsewhere FOREIGN DATA WRAPPER pg_druid
    OPTIONS (overlord 'http://127.0.0.1:1', broker 'http://127.0.0.1:1');
CREATE USER MAPPING FOR PUBLIC SERVER elsewhere;
GRANT USAGE ON FOREIGN SERVER elsewhere TO regress_druid_other;
SET SESSION AUTHORIZATION regress_druid_other;
SELECT FROM druid_pin('own', name => 'moved', datasource => 'ev_v2', server => 'elsewhere');
CALL refused($$SELECT druid_alter('moved', server => 'druid')$$);
SELECT FROM druid_unpin('moved');
RESET SESSION AUTHORIZATION;
DROP SERVER elsewhere CASCADE;
SET SESSION AUTHORIZATION regress_druid_other;

-- These only look alike.
SELECT format('CALL pin(''own'', %L)', format('name => %L', name))
FROM unnest('{ev_v, ev_v2x, evv2, ev_2}'::text[]) name \gexec

RESET SESSION AUTHORIZATION;
ALTER TABLE ev ALTER region TYPE int USING 1;
SELECT action, datasource FROM druid_evolve('ev');

CALL start_over();
DROP OWNED BY regress_druid_other;
DROP ROLE regress_druid_other;
