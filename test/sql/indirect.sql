-- Changes that arrive through another object than the pinned table.
\set VERBOSITY terse
CALL helper.start_over();

-- An enum, also in an array.
CREATE TYPE reg AS ENUM ('eu', 'us');
CREATE TABLE t (ts timestamptz, region reg, visited reg[]);
CALL pin('t');
ALTER TYPE reg ADD VALUE 'asia' BEFORE 'us';
ALTER TYPE reg RENAME TO area;
ALTER TYPE area RENAME VALUE 'eu' TO 'emea';
ALTER TYPE area RENAME VALUE 'emea' TO 'eu';
SELECT dry_run($$ALTER TYPE area RENAME VALUE 'eu' TO 'emea'; ALTER TABLE t ALTER region TYPE text$$);

-- A label is removed by making the type again, which keeps the values.
ALTER TABLE t DROP visited;
BEGIN;
CREATE TYPE area_new AS ENUM ('eu', 'us');
ALTER TABLE t ALTER region TYPE area_new USING region::text::area_new;
DROP TYPE area;
ALTER TYPE area_new RENAME TO area;
COMMIT;

-- A label that is renamed after the column took its type.
CREATE TYPE other AS ENUM ('eu', 'us');
SELECT dry_run($$ALTER TABLE t ALTER region TYPE other USING region::text::other;
                 ALTER TYPE other RENAME VALUE 'eu' TO 'emea'$$);

-- No event at all: the comparison still finds it.
UPDATE pg_enum SET enumlabel = 'emea' WHERE enumtypid = 'area'::regtype AND enumlabel = 'eu';
SELECT column_name, change, class, was, becomes FROM druid_drift('t');
SELECT action FROM druid_evolve('t');

-- A cascade.
DROP TYPE area CASCADE;
DROP SCHEMA app CASCADE;

-- A domain, also under another.
CALL start_over();
CREATE DOMAIN amount AS int;
CREATE DOMAIN price AS amount;
CREATE TABLE t (ts timestamptz, cost price);
CALL pin('t');
ALTER DOMAIN amount SET DEFAULT 1;
ALTER DOMAIN amount ADD CONSTRAINT positive CHECK (VALUE > 0);
ALTER DOMAIN amount DROP CONSTRAINT positive;
ALTER DOMAIN amount ADD CONSTRAINT positive CHECK (VALUE > 0);
ALTER DOMAIN amount SET NOT NULL;
ALTER DOMAIN amount DROP NOT NULL;

-- A composite type, and a table of one.
CALL start_over();
CREATE TYPE place AS (city text, zip int);
CREATE TABLE t (ts timestamptz, home place);
CALL pin('t');
ALTER TYPE place ADD ATTRIBUTE street text;
BEGIN;
ALTER TYPE place ADD ATTRIBUTE floor int;
ALTER TYPE place DROP ATTRIBUTE floor;
COMMIT;
ALTER TYPE place RENAME ATTRIBUTE city TO town;
ALTER TYPE place DROP ATTRIBUTE zip;
CREATE TYPE event AS (ts timestamptz, n int);
CREATE TABLE typed OF event;
CALL pin('typed');
ALTER TYPE event ADD ATTRIBUTE extra text CASCADE;
ALTER TYPE event ALTER ATTRIBUTE n TYPE text CASCADE;

-- A DO block, a function, and a replica's session.
CALL pinned_ev();
DO $$BEGIN EXECUTE 'ALTER TABLE ev ALTER qty TYPE int USING qty * 100'; END$$;
CREATE FUNCTION migrate() RETURNS void LANGUAGE sql AS 'ALTER TABLE ev ADD a int';
SELECT migrate();
SET session_replication_role = replica;
ALTER TABLE ev ALTER amount TYPE numeric(10, 2) USING amount * 2;
RESET session_replication_role;

-- With the event trigger off.
ALTER EVENT TRIGGER pg_druid DISABLE;
ALTER TABLE ev ALTER region TYPE text USING upper(region);
ALTER EVENT TRIGGER pg_druid ENABLE ALWAYS;

-- Each change is on record with its own statement, and no other.
CALL pinned_ev();
CREATE TYPE reg AS ENUM ('eu');
SET client_min_messages = error;
BEGIN;
ALTER TABLE ev ADD a reg;
ALTER TABLE ev ALTER a SET DEFAULT 'eu';
ALTER TABLE ev ADD CHECK (amount > 0);
ALTER TABLE ev ALTER qty TYPE bigint;
ALTER TABLE ev ALTER qty SET STATISTICS 5;
ALTER TABLE ev RENAME TO events;
ALTER TABLE events SET (fillfactor = 90);
CREATE INDEX ON events (ts);
COMMIT;
ALTER TYPE reg ADD VALUE 'us';
COMMENT ON TABLE events IS 'a' \; ALTER TABLE events DROP region \; COMMENT ON TABLE events IS 'b';
DO $$BEGIN ALTER TABLE events ADD b int; END$$;
SELECT contract, column_name, change, class, statement, role = current_user AS by_me
FROM druid.changes ORDER BY id;

-- So is the first statement of a session, which may have to load the library.
\connect
SET client_min_messages = error;
ALTER TABLE app.events ALTER b TYPE int USING b + 1 \; COMMENT ON TABLE app.events IS 'secret';
SELECT change, statement FROM druid.changes ORDER BY id DESC LIMIT 1;
