-- The class of each kind of change to a table, as it commits.
\set VERBOSITY terse
CALL helper.pinned_ev();

-- None: no message, no revision and no job.
CREATE INDEX ev_ts ON ev (ts);
CREATE UNIQUE INDEX CONCURRENTLY ev_both ON ev (id, region);
REINDEX INDEX CONCURRENTLY ev_ts;
DROP INDEX CONCURRENTLY ev_both;
COMMENT ON COLUMN ev.region IS 'where';
ALTER TABLE ev ALTER qty SET DEFAULT 7, ALTER region SET STATISTICS 10, SET (fillfactor = 90);
ALTER TABLE ev ALTER region TYPE text COLLATE "C";
GRANT SELECT ON ev TO PUBLIC;
ALTER TABLE ev OWNER TO pg_database_owner;
VACUUM FULL ev;
CLUSTER ev USING ev_ts;
ALTER TABLE ev REPLICA IDENTITY FULL;
CREATE POLICY unused ON ev USING (true);
CREATE TABLE child (ev bigint REFERENCES ev);
DROP TABLE child;
ALTER TABLE ev SET UNLOGGED;
ALTER TABLE ev ALTER note TYPE int USING length(note), ALTER note SET NOT NULL, ADD CHECK (note > 0);
ALTER TABLE ev RENAME note TO memo;
ALTER TABLE ev DROP memo, ADD memo text;
ALTER TABLE ev DROP memo;
BEGIN;
ALTER TABLE ev ADD extra int;
ALTER TABLE ev DROP extra;
ALTER TABLE ev RENAME region TO area;
ALTER TABLE ev RENAME area TO region;
COMMIT;
TABLE summary;
CALL mark_loaded('ev');
TRUNCATE ev;
TABLE summary;

-- Compatible: Druid's names stay.
CALL pinned_ev();
ALTER TABLE ev RENAME region TO area;
ALTER TABLE ev RENAME qty TO quantity;
ALTER TABLE ev RENAME ts TO at;
ALTER TABLE ev ALTER quantity TYPE bigint;
ALTER TABLE ev RENAME TO events;
ALTER SCHEMA app RENAME TO elsewhere;
CREATE SCHEMA app;
ALTER TABLE elsewhere.events SET SCHEMA app;
DROP SCHEMA elsewhere;
SELECT state, revision, datasource, dimensions FROM summary;
SELECT source, time_column, metrics -> 1 AS metric FROM druid.contracts;

-- The contract follows a column through a swap of names.
CALL pinned_ev();
BEGIN;
ALTER TABLE ev RENAME region TO swapping;
ALTER TABLE ev RENAME note TO region;
ALTER TABLE ev RENAME swapping TO note;
COMMIT;
SELECT dimensions, exclude FROM druid.contracts;

-- Additive: all of history is loaded again only if old rows have a value.
CALL pinned_ev();
ALTER TABLE ev ADD ok boolean;
ALTER TABLE ev ADD tier text DEFAULT 'free';
ALTER TABLE ev ADD dbl int GENERATED ALWAYS AS (qty * 2) STORED;
BEGIN;
ALTER TABLE ev ADD source text DEFAULT 'web';
ALTER TABLE ev ALTER source DROP DEFAULT;
COMMIT;
BEGIN;
ALTER TABLE ev ADD half int;
ALTER TABLE ev ALTER half TYPE int USING qty / 2;
COMMIT;
SELECT dimensions, jobs FROM summary;

-- Narrowing: a warning, and it proceeds.
CALL pinned_ev();
ALTER TABLE ev ALTER region SET NOT NULL;
ALTER TABLE ev ALTER region DROP NOT NULL;
ALTER TABLE ev ALTER qty SET NOT NULL;
ALTER TABLE ev ALTER qty DROP NOT NULL;
ALTER TABLE ev ALTER ts DROP NOT NULL;
ALTER TABLE ev ADD CONSTRAINT sane CHECK (qty > 0);
ALTER TABLE ev RENAME CONSTRAINT sane TO positive;
ALTER TABLE ev DROP CONSTRAINT positive, ADD CONSTRAINT positive CHECK (qty > 1);
ALTER TABLE ev ALTER qty TYPE smallint;
ALTER TABLE ev DROP CONSTRAINT positive;
SELECT format('ALTER TABLE ev ADD CONSTRAINT long CHECK (region <> ALL (%L))', array_agg(md5(n::text)))
    AS statement FROM generate_series(1, 500) n \gset
:statement;
ALTER TABLE ev DROP region, ADD area text;
SELECT state, datasource, dimensions FROM summary;

-- A later column cannot take a dropped one's name within the version.
ALTER TABLE ev ADD region text;
SELECT state FROM summary;

-- Breaking.
CALL pinned_ev($$keys => '{id}'$$);
SELECT statement, dry_run(statement) FROM (VALUES
    ('ALTER TABLE ev ALTER region TYPE int USING length(region)'),
    ('ALTER TABLE ev ALTER region TYPE text[] USING ARRAY[region]'),
    ('ALTER TABLE ev ALTER qty TYPE int USING qty * 100'),
    ('ALTER TABLE ev ALTER qty TYPE numeric(38, 0)'),
    ('ALTER TABLE ev ALTER qty TYPE numeric(12, 2)'),
    ('ALTER TABLE ev ALTER amount TYPE numeric(10, 1)'),
    ('ALTER TABLE ev ALTER ts TYPE date'),
    ('ALTER TABLE ev ALTER id TYPE int'),
    ('ALTER TABLE ev DROP CONSTRAINT ev_pkey; ALTER TABLE ev ALTER id DROP NOT NULL'),
    ('ALTER TABLE ev DROP id'),
    ('ALTER TABLE ev DROP ts'),
    ('ALTER TABLE ev DROP qty'),
    ('ALTER TABLE ev DROP region, ADD region text'),
    ('ALTER TABLE ev DROP ts, ADD ts timestamptz'),
    ('ALTER TABLE ev RENAME region TO area; ALTER TABLE ev ADD region text'),
    ('ALTER TABLE ev ENABLE ROW LEVEL SECURITY'),
    ('DROP TABLE ev')
) v (statement);

-- Shadow columns: add, copy, then drop and rename.
CALL pinned_ev();
ALTER TABLE ev ADD q2 bigint, ADD r2 varchar(9);
UPDATE ev SET q2 = qty, r2 = upper(region);
BEGIN;
ALTER TABLE ev DROP qty, DROP region;
ALTER TABLE ev RENAME q2 TO qty;
ALTER TABLE ev RENAME r2 TO region;
COMMIT;
SELECT action, datasource FROM druid_evolve('ev');
SELECT dimensions FROM summary;

-- Another table under the name: at once, after a drop, or after a rename.
CALL pinned_ev();
BEGIN;
CREATE TABLE s (LIKE ev);
INSERT INTO s SELECT * FROM ev WHERE id < 3;
DROP TABLE ev;
ALTER TABLE s RENAME TO ev;
COMMIT;
SELECT action, datasource FROM druid_evolve('ev');
CALL mark_loaded('ev');
ALTER TABLE ev RENAME TO old_ev;
CREATE TABLE ev (LIKE old_ev);
SELECT action, datasource FROM druid_evolve('ev');
CALL mark_loaded('ev');
ALTER TABLE old_ev DROP region;
DROP TABLE ev;
CALL refused($$SELECT druid_evolve('ev')$$);
CREATE TABLE ev (LIKE old_ev);
SELECT action, datasource FROM druid_evolve('ev');

-- Or by a swap of schemas, which can be swapped back.
CALL pinned_ev();
CREATE SCHEMA staged CREATE TABLE ev (LIKE app.ev);
\set swap 'ALTER SCHEMA app RENAME TO x; ALTER SCHEMA staged RENAME TO app; ALTER SCHEMA x RENAME TO staged'
BEGIN; :swap; COMMIT;
BEGIN; :swap; COMMIT;
DROP SCHEMA staged CASCADE;

-- A view that keeps the old name working is no other table.
CALL pinned_ev();
ALTER TABLE ev RENAME TO events;
CREATE VIEW ev AS TABLE events;
SELECT state FROM summary;

-- Contracts on one table are judged independently.
CALL pinned_ev();
CALL pin('ev', $$name => 'notes', dimensions => '{note}'$$);
ALTER TABLE ev ALTER note TYPE int USING length(note);
SELECT name, state FROM summary;
