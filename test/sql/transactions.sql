-- The net change of a transaction is what counts.
\set VERBOSITY terse
CALL helper.pinned_ev();

-- A dry run.
BEGIN;
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
ALTER TABLE ev ADD browser text;
SELECT column_name, change, class FROM druid_drift('ev');
SELECT action, datasource FROM druid_evolve('ev');
ROLLBACK;

-- Work that a savepoint or an exception undoes, and casts there and back.
BEGIN;
SAVEPOINT s;
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
SAVEPOINT inner_s;
ALTER TABLE ev ALTER region TYPE text USING upper(region);
RELEASE inner_s;
ROLLBACK TO s;
ALTER TABLE ev ALTER qty TYPE text;
ALTER TABLE ev ALTER qty TYPE int USING qty::int;
COMMIT;
DO $$
BEGIN
    ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
    ALTER TABLE ev ALTER qty TYPE int USING qty / 0;
EXCEPTION WHEN division_by_zero THEN
END $$;
TABLE summary;

-- What a savepoint keeps: the rewrite stays, and its acceptance is undone.
BEGIN;
SAVEPOINT s;
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
RELEASE s;
SAVEPOINT s;
SELECT action FROM druid_evolve('ev');
ROLLBACK TO s;
COMMIT;
SELECT state, datasource, (SELECT count(*) FROM druid.changes) AS changes FROM summary;

-- A rewrite is remembered through a rename, and after an acceptance.
CALL pinned_ev();
BEGIN;
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
ALTER TABLE ev RENAME qty TO cents;
SELECT action FROM druid_evolve('ev');
ALTER TABLE ev ALTER cents TYPE int USING cents + 1;
COMMIT;
SELECT column_name, change FROM druid_drift('ev');

-- DDL before the pin is no change.
CALL plain_ev();
BEGIN;
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
CALL pin('ev');
ALTER TABLE ev ADD browser text;
COMMIT;

-- Every isolation level, a chain, and a transaction that turns read-only.
BEGIN ISOLATION LEVEL REPEATABLE READ;
ALTER TABLE ev ADD a int;
COMMIT AND CHAIN;
ALTER TABLE ev ADD b int;
COMMIT;
BEGIN ISOLATION LEVEL SERIALIZABLE;
ALTER TABLE ev ADD c int;
COMMIT;
BEGIN;
ALTER TABLE ev ALTER qty TYPE int USING qty * 100;
SET TRANSACTION READ ONLY;
COMMIT;

-- A procedure that commits, and DDL in a deferred trigger.
CALL pinned_ev();
DO $$
BEGIN
    ALTER TABLE ev ADD a int;
    COMMIT;
    ALTER TABLE ev ADD b int;
    ROLLBACK;
    ALTER TABLE ev ADD c int;
END $$;
CREATE TABLE wish (name text);
CREATE FUNCTION grant_wish() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE ev ADD %I int', NEW.name);
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON wish INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION grant_wish();
INSERT INTO wish VALUES ('d');
SELECT dimensions FROM summary;

-- More contracts than one commit locks: none of the changes is lost.
CALL start_over();
SET client_min_messages = error;
CREATE TABLE parent (ts timestamptz, n int);
DO $$
BEGIN
    FOR i IN 1..50 LOOP
        EXECUTE format('CREATE TABLE child%s () INHERITS (parent)', i);
        CALL pin('child' || i);
    END LOOP;
END $$;
ALTER TABLE parent ALTER n TYPE int USING n + 1;
SELECT state, count(*) FROM druid.status GROUP BY 1;
SELECT change, count(*) FROM druid_drift() GROUP BY 1;
RESET client_min_messages;

-- A fault of ours is a warning, and holds up no other contract.
CALL pinned_ev();
CALL pin('ev', $$name => 'damaged'$$);
UPDATE druid.revision SET definition = '{}' WHERE datasource = 'damaged';
ALTER TABLE ev ADD a int;
SELECT druid_unpin('damaged');
SELECT name, dimensions FROM summary;
