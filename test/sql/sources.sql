-- Sources other than a plain table.
\set VERBOSITY terse
CALL helper.start_over();

-- A partitioned table, and one of its partitions.
CREATE TABLE p (ts timestamptz, n int) PARTITION BY RANGE (ts);
CREATE TABLE jan PARTITION OF p FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
CREATE TABLE feb PARTITION OF p FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
CREATE TABLE mar (n int, ts timestamptz);
CALL pin('p');
ALTER TABLE p ATTACH PARTITION mar FOR VALUES FROM ('2024-03-01') TO ('2024-04-01');
ALTER TABLE p DETACH PARTITION jan CONCURRENTLY;
TRUNCATE feb;
DROP TABLE feb;
SELECT state, revision FROM summary;
CALL pin('mar');
ALTER TABLE p ADD extra text;
ALTER TABLE p RENAME n TO m;
ALTER TABLE p ALTER m SET NOT NULL;
ALTER TABLE p ALTER m TYPE int USING m + 1;

-- Inheritance.
CALL start_over();
CREATE TABLE parent (ts timestamptz, n int, gone int);
CREATE TABLE child (own text) INHERITS (parent);
CREATE TABLE grandchild () INHERITS (child);
CALL pin('parent');
CALL pin('grandchild');
ALTER TABLE child ADD more int;
ALTER TABLE parent DROP gone;
ALTER TABLE parent ADD CONSTRAINT positive CHECK (n > 0);
ALTER TABLE parent ALTER n TYPE int USING n + 1;

-- A view: changes to its tables that leave its rows alone.
CALL plain_ev();
CREATE FUNCTION double(int) RETURNS int LANGUAGE sql AS 'SELECT $1 * 2';
CREATE FUNCTION blend(int, int) RETURNS int LANGUAGE sql AS 'SELECT $1 + $2';
CREATE OPERATOR <+> (FUNCTION = blend, LEFTARG = int, RIGHTARG = int);
CREATE VIEW inner_view AS SELECT ts, region, qty FROM ev WHERE id > 0;
CREATE VIEW v AS SELECT ts, region, double(qty) <+> 1 AS dbl FROM inner_view;
CALL pin('v');
ALTER TABLE ev ADD extra int, DROP note;
ALTER TABLE ev RENAME region TO area;
ALTER TABLE ev RENAME TO events;
ALTER FUNCTION double RENAME TO twice;
CREATE OR REPLACE VIEW inner_view AS
    SELECT e.ts, e.area AS region, e.qty, e.extra FROM events e WHERE e.id > 0;
CREATE OR REPLACE VIEW v AS SELECT ts, region, twice(qty) <+> 1 AS dbl FROM inner_view;
SELECT state, revision FROM summary;

-- And those that do not.
SELECT left(statement, 64) AS statement, dry_run(statement) FROM (VALUES
    ('ALTER VIEW v RENAME region TO area'),
    ('CREATE OR REPLACE VIEW v AS SELECT ts, region, twice(qty) <+> 1 AS dbl, extra FROM inner_view'),
    ('CREATE OR REPLACE VIEW v AS SELECT ts, region, qty AS dbl FROM inner_view'),
    ('CREATE OR REPLACE VIEW v AS SELECT ts, region, twice(qty) <+> 1 AS dbl FROM inner_view LIMIT 1'),
    ('CREATE OR REPLACE VIEW inner_view AS SELECT ts, area AS region, qty, extra FROM events'),
    ('CREATE OR REPLACE FUNCTION blend(int, int) RETURNS int LANGUAGE sql AS ''SELECT $1'''),
    ('ALTER TABLE events ENABLE ROW LEVEL SECURITY'),
    ('ALTER TABLE events DROP qty CASCADE')
) v (statement);
CREATE OR REPLACE FUNCTION twice(int) RETURNS int LANGUAGE sql AS 'SELECT $1 * 3';
CREATE OR REPLACE FUNCTION twice(int) RETURNS int LANGUAGE sql AS 'SELECT $1 * 2';
CREATE OR REPLACE VIEW inner_view AS
    SELECT ts, upper(area) AS region, qty, extra FROM events WHERE id > 0;

-- To retype a column under a view, a migration drops the view and makes it again.
CALL plain_ev();
CREATE VIEW v AS SELECT ts, region, qty FROM ev;
CALL pin('v');
BEGIN;
DROP VIEW v;
ALTER TABLE ev ALTER qty TYPE bigint;
CREATE VIEW v AS SELECT ts, region, qty FROM ev;
COMMIT;
BEGIN;
DROP VIEW v;
ALTER TABLE ev ALTER qty TYPE bigint USING qty * 100;
CREATE VIEW v AS SELECT ts, region, qty FROM ev;
COMMIT;
SELECT action FROM druid_evolve('v');

-- The same, in separate transactions.
DROP VIEW v;
CREATE VIEW v AS SELECT ts, region, qty FROM ev;
DROP VIEW v;
ALTER TABLE ev ALTER qty TYPE bigint USING qty * 100;
CREATE VIEW v AS SELECT ts, region, qty FROM ev;
SELECT change, class FROM druid_drift('v');

-- An enum under a view.
CALL start_over();
CREATE TYPE reg AS ENUM ('eu');
CREATE TABLE t (ts timestamptz, region reg);
CREATE VIEW plain AS SELECT ts, region FROM t;
CREATE VIEW as_text AS SELECT ts, region::text FROM t;
CALL pin('plain');
CALL pin('as_text');
ALTER TYPE reg RENAME VALUE 'eu' TO 'emea';

-- A materialized view.
CALL plain_ev();
CREATE MATERIALIZED VIEW m AS SELECT ts, region, sum(qty) AS qty FROM ev GROUP BY 1, 2;
CREATE UNIQUE INDEX ON m (ts, region);
CALL pin('m');
REFRESH MATERIALIZED VIEW m;
REFRESH MATERIALIZED VIEW CONCURRENTLY m;
ALTER MATERIALIZED VIEW m RENAME region TO area;
BEGIN;
DROP MATERIALIZED VIEW m;
CREATE MATERIALIZED VIEW m AS SELECT ts, region AS area, count(qty) AS qty FROM ev GROUP BY 1, 2;
COMMIT;

-- A foreign table.  Its wrapper has no handler, as no row is read.
CALL start_over();
CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER remote FOREIGN DATA WRAPPER nowhere;
CREATE FOREIGN TABLE f (ts timestamptz, n int) SERVER remote OPTIONS (table_name 'a');
CALL pin('f');
ALTER FOREIGN TABLE f OPTIONS (ADD fetch_size '9');
ALTER FOREIGN TABLE f ADD extra text;
ALTER FOREIGN TABLE f ALTER n TYPE bigint;
ALTER FOREIGN TABLE f ALTER n OPTIONS (ADD column_name 'm');
ALTER FOREIGN TABLE f OPTIONS (SET table_name 'b');
DROP FOREIGN DATA WRAPPER nowhere CASCADE;
