-- What the DBA is told, and what each policy does.
CALL helper.pinned_ev();
ALTER TABLE ev ADD browser text;
ALTER TABLE ev ADD tier int DEFAULT 1;
ALTER TABLE ev RENAME browser TO agent;
ALTER TABLE ev DROP agent;

-- Names that are Druid's or a metric's are not taken.
ALTER TABLE ev ADD __time text, ADD n int;
SELECT state, dimensions FROM summary;

-- on_add: an allow-list does not grow by itself, and says so.
CALL pinned_ev($$dimensions => '{region}'$$);
ALTER TABLE ev ADD browser text;
SELECT druid_alter('ev', on_add => 'include');
ALTER TABLE ev ADD device text;
SELECT dimensions FROM summary;

-- quarantine: the drift stays, and grows, until it is accepted.
CALL pinned_ev();
ALTER TABLE ev ALTER region TYPE int USING length(region);
ALTER TABLE ev ADD browser text;
TABLE summary;
\x on
SELECT * FROM druid_drift('ev');
\x off
CALL refused($$SELECT druid_load('ev')$$);
SELECT action, version, datasource FROM druid_evolve('ev');
SELECT state, version, datasource, building FROM druid.status;
SELECT count(*) FROM druid_drift('ev');

-- It is safe to repeat.
SELECT action, version, datasource, job_id = (SELECT max(id) FROM druid.jobs) AS same_job
FROM druid_evolve('ev');

-- A break while version 2 loads makes version 3.
\set VERBOSITY terse
ALTER TABLE ev ALTER region TYPE text;
SELECT action, version, datasource FROM druid_evolve('ev');

-- A break can be undone, unless it rewrote values.
CALL pinned_ev();
ALTER TABLE ev ALTER qty TYPE text;
ALTER TABLE ev ALTER qty TYPE int USING qty::int;
ALTER TABLE ev ENABLE ROW LEVEL SECURITY;
ALTER TABLE ev DISABLE ROW LEVEL SECURITY;
SELECT state, datasource FROM summary;
ALTER TABLE ev ALTER amount TYPE numeric(10, 1);
ALTER TABLE ev ALTER amount TYPE numeric(10, 2);
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
ALTER TABLE ev ALTER qty TYPE int USING qty / 100;
COMMENT ON TABLE ev IS 'no news';
ALTER TABLE ev SET (fillfactor = 90);
SELECT column_name, change, class FROM druid_drift('ev');
\set VERBOSITY default

-- version: the worker builds the next one unasked, if the mapping can follow.
CALL pinned_ev($$on_breaking => 'version'$$);
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
SELECT state, jobs FROM summary;
ALTER TABLE ev DROP amount;
SELECT state FROM summary;

-- reject: the transaction fails, and leaves no trace.
CALL pinned_ev($$on_breaking => 'reject'$$);
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
\echo :LAST_ERROR_SQLSTATE
DROP TABLE ev;
\set VERBOSITY terse
BEGIN;
INSERT INTO ev VALUES (4, now(), 'eu', 100);
ALTER TABLE ev DROP region, ADD region text;
COMMIT;
SELECT druid_alter('ev', query_granularity => 'day');
BEGIN;
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
SELECT druid_alter('ev', refresh => '1 min');
COMMIT;
SELECT sum(qty), (SELECT count(*) FROM druid.changes) AS changes FROM ev;
TABLE summary;

-- Nothing is announced for another contract of a rejected transaction.
CALL pin('ev', $$name => 'lenient', on_breaking => 'version'$$);
CALL pin('ev', $$name => 'strict', on_breaking => 'reject', dimensions => '{note}'$$);
ALTER TABLE ev ALTER note TYPE int USING length(note);
SELECT count(druid_unpin(name)) FROM druid.contracts WHERE name <> 'ev';

-- Lesser changes pass, and so does a break that its own transaction accepts.
ALTER TABLE ev ALTER qty TYPE smallint;
BEGIN;
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
SELECT action, version, datasource FROM druid_evolve('ev');
COMMIT;
BEGIN;
SELECT action FROM druid_evolve('ev');
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
COMMIT;
SELECT sum(qty) FROM ev;
\set VERBOSITY default

-- Until something has been sent, accepting a break amends version 1.
CALL plain_ev();
SET client_min_messages = warning;
SELECT druid_pin('ev');
RESET client_min_messages;
ALTER TABLE ev ADD browser text;
ALTER TABLE ev ALTER qty TYPE text;
SELECT column_name, class FROM druid_drift('ev');
SELECT action, version, datasource FROM druid_evolve('ev');
ALTER TABLE ev ALTER amount TYPE text;
SELECT action, version, datasource FROM druid_evolve('ev');

-- A version never takes another contract's datasource.
CALL pinned_ev();
CALL pin('ev', $$name => 'ev_v2', dimensions => '{note}'$$);
\set VERBOSITY terse
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
CALL refused($$SELECT druid_evolve('ev')$$);
