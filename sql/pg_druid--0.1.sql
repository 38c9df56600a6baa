\echo Use "CREATE EXTENSION pg_druid" to load this file. \quit

-- The druid_* functions go into the schema that the extension is created in;
-- everything else is here.  The tables are private: users have the views.
CREATE SCHEMA druid;
GRANT USAGE ON SCHEMA druid TO PUBLIC;
COMMENT ON SCHEMA druid IS 'pg_druid''s views, and its private tables';

--
-- Tables that users' transactions write, under the contract's lock or by
-- appending.  pg_restore loads tables in any order, so there are no foreign
-- keys, and roles and servers are kept by name.
--

CREATE TABLE druid.contract (
    id serial PRIMARY KEY,
    name text NOT NULL UNIQUE,
    owner text NOT NULL,
    server text NOT NULL,
    started boolean NOT NULL DEFAULT false,
    paused boolean NOT NULL DEFAULT false,
    pinned_at timestamptz NOT NULL DEFAULT now()
);

-- DDL writes a definition, and compressing a small one would add a third to its cost.
CREATE TABLE druid.revision (
    contract int,
    revision int,
    version int NOT NULL,
    datasource text NOT NULL,
    definition jsonb NOT NULL,
    accepted_at timestamptz NOT NULL,
    PRIMARY KEY (contract, revision)
) WITH (toast_tuple_target = 8160);
CREATE INDEX ON druid.revision (datasource);

-- What has been seen and not accepted.  A whole row was written under the
-- contract's lock; any other adds only its shape to what the rest say.
CREATE TABLE druid.pending (
    contract int,
    id bigserial,
    whole boolean NOT NULL,
    held boolean NOT NULL,
    definition jsonb NOT NULL,
    PRIMARY KEY (contract, id)
) WITH (toast_tuple_target = 8160);

CREATE TABLE druid.change (
    contract int,
    id bigserial,
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    role text,
    statement text,
    revision int NOT NULL,
    column_name text,
    change text NOT NULL,
    class text NOT NULL,
    was text,
    becomes text,
    action text NOT NULL,
    PRIMARY KEY (contract, id)
);

-- Ties a contract to this database's OIDs.  It is not dumped, and that is how
-- a restored contract is known for a copy.
CREATE TABLE druid.binding (
    contract int PRIMARY KEY,
    system_id bigint NOT NULL,
    database oid NOT NULL,
    owner oid NOT NULL,
    server oid NOT NULL,
    copy boolean NOT NULL,
    timeline int NOT NULL,      -- on which jdbc_url was last known to lead here
    proved_at timestamptz
);
CREATE INDEX ON druid.binding (timeline);

-- DDL on an object with this key (an OID, or a name's hash) concerns a contract.
CREATE TABLE druid.watch (
    key int,
    id bigserial,
    contract int NOT NULL,
    PRIMARY KEY (key, id)
);
CREATE INDEX ON druid.watch (contract);

--
-- Tables that the worker writes.  Users' transactions only add jobs.
--

CREATE TABLE druid.progress (
    contract int PRIMARY KEY,
    sent int NOT NULL DEFAULT 0,        -- the last version that had a task
    serving int NOT NULL DEFAULT 0,     -- the last version verified in full
    refresh_at timestamptz,
    sweep_at timestamptz NOT NULL DEFAULT '-infinity',
    surveyed boolean NOT NULL DEFAULT false,  -- all time has been compared
    compared_at timestamptz,
    compared_xid bigint,                -- later transactions' rows are not in Druid
    timeless bigint NOT NULL DEFAULT 0  -- rows with no time that Druid can hold
);
CREATE INDEX ON druid.progress (refresh_at);

CREATE TABLE druid.job (
    id bigserial PRIMARY KEY,
    contract int NOT NULL,
    version int NOT NULL,
    kind text NOT NULL,
    since timestamptz,                  -- null: from lookback on
    until timestamptz NOT NULL DEFAULT 'infinity',
    mirror boolean NOT NULL DEFAULT false,
    state text NOT NULL DEFAULT 'queued',
    open boolean NOT NULL
        GENERATED ALWAYS AS (state IN ('queued', 'running', 'failed')) STORED,
    noticed boolean NOT NULL DEFAULT false,
    phase text NOT NULL DEFAULT 'check',
    done_until timestamptz,             -- a long range is taken in windows
    window_until timestamptz,
    scanned_xid bigint,
    buckets_done int NOT NULL DEFAULT 0,
    buckets_left int NOT NULL DEFAULT 0,
    rows_done bigint NOT NULL DEFAULT 0,
    rows_left bigint NOT NULL DEFAULT 0,
    busy_ms bigint NOT NULL DEFAULT 0,
    attempts int NOT NULL DEFAULT 0,
    task_failed boolean NOT NULL DEFAULT false,
    sqlstate text,
    error text,
    hint text,
    run_at timestamptz NOT NULL DEFAULT '-infinity',
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz,
    finished_at timestamptz
);
CREATE INDEX ON druid.job (contract, id);
CREATE INDEX ON druid.job (contract, id) WHERE open;
CREATE INDEX ON druid.job (finished_at);

-- A task's row lasts from its plan to its proof.  It is not dumped: a job that
-- has lost its tasks is planned again.
CREATE TABLE druid.task (
    id text PRIMARY KEY,
    position bigserial,
    job bigint NOT NULL,
    contract int NOT NULL,
    revision int NOT NULL,
    load jsonb NOT NULL,
    sent_at timestamptz,
    ended_at timestamptz,                   -- when its success was first seen
    route bigint,                           -- a hash of its JDBC URL and login
    rows_read bigint NOT NULL DEFAULT 0,    -- by Druid so far, if it runs long
    reader text,
    tokens bytea[] NOT NULL DEFAULT '{}',   -- hashed; one for each time sent
    stop text                               -- why it is being shut down
);
CREATE INDEX ON druid.task (job);

-- The ledger.
CREATE TABLE druid.bucket (
    contract int,
    version int,
    since timestamptz,
    until timestamptz NOT NULL,
    state text NOT NULL,
    gap text NOT NULL,
    druid_rows bigint NOT NULL,
    source_rows bigint NOT NULL,
    bad_values bigint NOT NULL,
    exact boolean NOT NULL,
    tally jsonb,
    task text,
    loaded_at timestamptz,
    PRIMARY KEY (contract, version, since)
);
CREATE INDEX ON druid.bucket (contract, version)
    WHERE gap <> 'none' OR bad_values > 0;
CREATE INDEX ON druid.bucket (contract, version, since)
    WHERE state IN ('queued', 'loading', 'provisional');

-- Segments in which Druid has rolled buckets together.
CREATE TABLE druid.merged (
    contract int,
    segment text,
    since timestamptz NOT NULL,
    until timestamptz NOT NULL,
    replaced boolean NOT NULL DEFAULT false,
    PRIMARY KEY (contract, segment)
);

-- A version's supervisor.
CREATE TABLE druid.stream (
    id bigserial PRIMARY KEY,
    contract int NOT NULL,
    version int NOT NULL,
    -- What jobs need of it.
    cuts jsonb,                             -- the rows that loads have taken
    cut_revision int NOT NULL DEFAULT 0,    -- at the latest of them
    holder bigint NOT NULL DEFAULT 0,       -- the job that needs it stopped
    begun boolean NOT NULL DEFAULT false,   -- its history is loaded
    whole boolean NOT NULL DEFAULT true,    -- the table has every row of open buckets
    dirty boolean NOT NULL DEFAULT false,   -- it has skipped records
    barred boolean NOT NULL DEFAULT false,  -- records from a quarantine are yet to be cut
    -- What we have done to it.
    sending jsonb,                          -- a spec that may not have arrived
    posted jsonb,                           -- the last that did, with no secret
    owned jsonb,                            -- our parts of it, as Druid spells them
    posted_after text NOT NULL DEFAULT '',  -- the newest task until then
    suspended boolean NOT NULL DEFAULT false,
    seeding boolean NOT NULL DEFAULT false, -- it is yet to be given its offsets
    acted_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- What we have seen of it.
    read_until text,                        -- the newest task whose report we read
    resting boolean NOT NULL DEFAULT false, -- a person has suspended it
    stopped_at timestamptz,                 -- suspended, and with no task since
    offsets jsonb,                          -- at which it stopped for good
    edited_at timestamptz,                  -- when someone's edit was reported
    discovered jsonb NOT NULL DEFAULT '{}', -- the types of fields that are no column
    silent int NOT NULL DEFAULT 0,          -- repairs of missing rows since it brought one
    lag bigint,
    lag_time interval,
    settled boolean NOT NULL DEFAULT false, -- it is as the contract wants it
    attempts int NOT NULL DEFAULT 0,
    failed boolean NOT NULL DEFAULT false,
    sqlstate text,
    error text,
    hint text,
    woken boolean NOT NULL DEFAULT true,
    run_at timestamptz NOT NULL DEFAULT '-infinity',
    UNIQUE (contract, version)
);

CREATE TABLE druid.staged_bucket (
    contract int,
    since timestamptz,
    until timestamptz NOT NULL,
    granularity text NOT NULL,
    clock text NOT NULL,                -- how its rows' times were read
    tally jsonb NOT NULL,
    bytes bigint NOT NULL,
    frozen boolean NOT NULL,            -- the table has lost some of its rows
    PRIMARY KEY (contract, since)
);

-- Rows that were held together, and the shape that the source had then.
CREATE TABLE druid.staged_batch (
    contract int,
    since timestamptz,
    id bigserial,
    held_at timestamptz NOT NULL DEFAULT now(),
    shape jsonb NOT NULL,
    rows jsonb NOT NULL,
    PRIMARY KEY (contract, since, id)
);

CREATE TABLE druid.alert (
    id bigserial PRIMARY KEY,
    contract int NOT NULL,
    kind text NOT NULL,
    message text NOT NULL,
    detail text,
    hint text,
    opened_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    closed_at timestamptz,
    announced boolean NOT NULL DEFAULT false,
    dismissed boolean NOT NULL DEFAULT false,
    post_at timestamptz,                -- null once the webhook has it
    post_attempts int NOT NULL DEFAULT 0,
    post_error text
);
CREATE INDEX ON druid.alert (contract, kind, id);
CREATE INDEX ON druid.alert (post_at) WHERE post_at IS NOT NULL;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'contract', 'contract_id_seq', 'revision', 'pending', 'pending_id_seq',
        'change', 'change_id_seq', 'progress', 'job', 'job_id_seq', 'bucket',
        'merged', 'staged_bucket', 'staged_batch', 'staged_batch_id_seq', 'alert',
        'alert_id_seq', 'stream', 'stream_id_seq']
    LOOP
        PERFORM pg_extension_config_dump(('druid.' || name)::regclass, '');
    END LOOP;
END
$$;

--
-- Private views and functions.
--

CREATE FUNCTION druid.system_id() RETURNS bigint
    AS 'MODULE_PATHNAME', 'pgd_system_id' LANGUAGE C STABLE PARALLEL SAFE;

CREATE VIEW druid.standing AS
SELECT c.id, c.name, c.started, c.pinned_at, k.copy,
       c.paused OR k.copy AS paused, b.timeline, b.server AS server_oid, c.server,
       coalesce(b.owner, (SELECT oid FROM pg_roles WHERE rolname = c.owner))
           AS owner
FROM druid.contract c
LEFT JOIN druid.binding b ON b.contract = c.id,
LATERAL (SELECT coalesce(b.copy OR (b.system_id = druid.system_id()
    AND b.database <> (SELECT oid FROM pg_database
                       WHERE datname = current_database())), true)) k (copy);

CREATE VIEW druid.visible AS
SELECT * FROM druid.standing
WHERE pg_has_role(owner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE');

-- Each contract's latest revision, and what has been seen since.
CREATE VIEW druid.latest AS
SELECT c.id AS contract, r.revision, r.version, r.datasource, r.definition,
       coalesce(p.definition, r.definition) AS seen,
       coalesce(p.held, false) AS held
FROM druid.contract c
CROSS JOIN LATERAL (SELECT * FROM druid.revision WHERE contract = c.id
                    ORDER BY revision DESC LIMIT 1) r
LEFT JOIN LATERAL (SELECT * FROM druid.pending WHERE contract = c.id
                   ORDER BY id DESC LIMIT 1) p ON true;

-- A paused contract's supervisor must still be suspended, which may take a probe.
CREATE VIEW druid.probing AS
SELECT id FROM druid.standing s
WHERE NOT copy AND EXISTS (SELECT FROM druid.stream WHERE contract = s.id AND stopped_at IS NULL);
COMMENT ON VIEW druid.probing IS 'internal: contracts whose supervisor may be running';

-- What the worker should be doing, and from when.  A contract runs one job at
-- a time, so that a bucket never has two tasks, and a server is given only so
-- much at once, so that one that hangs does not hold up the others.  A task that
-- Druid may be running keeps its place through a fault, until its job has failed.
CREATE FUNCTION druid.agenda(timeline int, max_tasks int)
RETURNS TABLE (kind text, key text, run_at timestamptz, urgent boolean)
LANGUAGE sql STABLE AS $$
WITH open AS MATERIALIZED (
    SELECT j.id, j.contract, j.kind, j.state, j.phase, j.run_at, j.noticed,
           s.server_oid, s.copy, s.paused,
           j.kind = 'probe' OR s.timeline = $1 AS proven
    FROM druid.job j JOIN druid.standing s ON s.id = j.contract
    WHERE j.open),
current AS (
    SELECT DISTINCT ON (contract) * FROM open
    WHERE noticed AND proven
      AND (NOT paused OR (kind = 'probe' AND contract IN (TABLE druid.probing)))
    ORDER BY contract, kind <> 'probe', phase = 'check',
             state = 'failed' AND run_at > now(), id),
jobs AS (
    SELECT id, run_at, phase, row_number() OVER (
               PARTITION BY server_oid, run_at > now(), phase = 'scan'
               ORDER BY state = 'queued', run_at, id) AS place
    FROM current WHERE id NOT IN (SELECT job FROM druid.task)),
tasks AS (
    SELECT t.id, t.sent_at, t.stop, j.run_at, row_number() OVER (
               PARTITION BY s.server_oid, j.run_at > now()
                   AND (t.sent_at IS NULL OR j.state = 'failed')
               ORDER BY t.sent_at IS NULL, t.turn, t.position) AS place
    FROM (SELECT id, job, sent_at, stop, position, row_number() OVER (
              PARTITION BY job ORDER BY position) AS turn FROM druid.task) t
    JOIN druid.job j ON j.id = t.job
    JOIN druid.standing s ON s.id = j.contract
    WHERE CASE j.kind WHEN 'probe' THEN NOT s.paused OR s.id IN (TABLE druid.probing)
                      ELSE NOT s.paused AND s.timeline = $1 END)
SELECT DISTINCT 'notice', contract::text, '-infinity'::timestamptz, true
FROM open WHERE NOT noticed AND NOT copy
UNION ALL
SELECT 'task', id, run_at, stop IS NOT NULL
FROM tasks WHERE sent_at IS NOT NULL OR place <= $2
UNION ALL
SELECT 'job', id::text, run_at, false FROM jobs WHERE place <= 8
UNION ALL
(SELECT DISTINCT ON (s.server_oid) 'webhook', a.id::text, a.post_at, false
 FROM druid.alert a JOIN druid.standing s ON s.id = a.contract
 WHERE a.post_at IS NOT NULL AND NOT s.paused
 ORDER BY s.server_oid, a.post_at, a.id)
UNION ALL
SELECT 'stream', m.id::text,
       CASE WHEN woken OR (paused AND settled AND stopped_at IS NULL)
            THEN '-infinity' ELSE run_at END, false
FROM druid.stream m JOIN druid.standing s ON s.id = m.contract
WHERE s.timeline = $1 AND NOT copy
UNION ALL
SELECT 'refresh', NULL, min(refresh_at), false FROM druid.progress
HAVING min(refresh_at) IS NOT NULL
$$;

-- Queues the jobs that nobody asked for.  Rows that a user's open transaction
-- has locked are passed over.  In PL/pgSQL, it is planned only once.
CREATE FUNCTION druid.queue_due(timeline int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
WITH due AS (
    UPDATE druid.progress SET refresh_at = NULL
    WHERE contract IN (SELECT contract FROM druid.progress
                       WHERE refresh_at <= now() FOR UPDATE SKIP LOCKED)
    RETURNING contract),
wanted (contract, kind) AS (
    SELECT contract, 'refresh' FROM due
    UNION ALL
    SELECT id, 'probe' FROM druid.standing s
    WHERE (s.timeline < $1 OR s.timeline > $1) AND started
      AND (NOT paused OR id IN (TABLE druid.probing)))
INSERT INTO druid.job (contract, version, kind, noticed)
SELECT contract, l.version, w.kind, true
FROM wanted w JOIN druid.latest l USING (contract)
WHERE NOT EXISTS (SELECT FROM druid.job j
                  WHERE j.contract = w.contract AND j.kind = w.kind AND j.open);
END
$$;

-- Removes all that belongs to a contract.
CREATE FUNCTION druid.forget(contract int) RETURNS void LANGUAGE sql AS $$
DELETE FROM druid.contract WHERE id = $1;
DELETE FROM druid.revision r WHERE r.contract = $1;
DELETE FROM druid.pending p WHERE p.contract = $1;
DELETE FROM druid.change c WHERE c.contract = $1;
DELETE FROM druid.binding b WHERE b.contract = $1;
DELETE FROM druid.watch w WHERE w.contract = $1;
DELETE FROM druid.job j WHERE j.contract = $1;
DELETE FROM druid.task t WHERE t.contract = $1;
DELETE FROM druid.progress p WHERE p.contract = $1;
DELETE FROM druid.bucket b WHERE b.contract = $1;
DELETE FROM druid.merged m WHERE m.contract = $1;
DELETE FROM druid.stream s WHERE s.contract = $1;
DELETE FROM druid.staged_bucket s WHERE s.contract = $1;
DELETE FROM druid.staged_batch s WHERE s.contract = $1;
DELETE FROM druid.alert a WHERE a.contract = $1;
$$;

COMMENT ON FUNCTION druid.system_id IS 'internal: this cluster''s system identifier';
COMMENT ON FUNCTION druid.agenda IS 'internal: what the worker should be doing, and from when';
COMMENT ON FUNCTION druid.queue_due IS 'internal: queue the jobs that nobody asked for';
COMMENT ON FUNCTION druid.forget IS 'internal: remove all that belongs to a contract';
COMMENT ON VIEW druid.standing IS 'internal: each contract''s owner, and whether it may send';
COMMENT ON VIEW druid.visible IS 'internal: the contracts that the current role may see';
COMMENT ON VIEW druid.latest IS 'internal: each contract''s latest revision, and its drift';

REVOKE ALL ON FUNCTION druid.agenda, druid.queue_due, druid.forget FROM PUBLIC;

--
-- Views for users.
--

CREATE VIEW druid.status WITH (security_barrier) AS
SELECT c.name,
       CASE WHEN c.paused THEN 'paused'
            WHEN l.held THEN 'quarantined'
            WHEN NOT c.started THEN 'pinned'
            WHEN (j.failed OR m.failed) AND NOT j.unnoticed THEN 'failed'
            WHEN j.asked OR p.serving <> l.version THEN 'loading'
            WHEN m.resting THEN 'paused'
            ELSE 'ready' END AS state,
       coalesce(s.version, l.version) AS version,
       coalesce(s.datasource, l.datasource) AS datasource,
       nullif(l.datasource, coalesce(s.datasource, l.datasource)) AS building,
       l.revision, p.compared_at, m.lag, m.lag_time,
       j.buckets_done, j.buckets_done + j.buckets_left AS buckets,
       j.rows_done, j.rows_done + j.rows_left AS rows,
       date_trunc('second', (clock_timestamp() - j.started_at)
           * (j.rows_left::float8 / nullif(j.rows_done, 0))) AS time_left,
       (SELECT count(*) FROM druid.alert
        WHERE contract = c.id AND closed_at IS NULL) AS alerts,
       CASE WHEN c.copy THEN 'this database is a copy of the one that '
                             'Druid was reading'
            WHEN NOT j.unnoticed THEN coalesce(e.error, m.error, CASE WHEN m.resting
                THEN 'someone has suspended its supervisor' END) END AS error,
       CASE WHEN c.copy THEN format('Once jdbc_url leads here, and no other '
                'database writes this datasource, run SELECT druid_resume(%L).', c.name)
            WHEN NOT j.unnoticed THEN coalesce(e.hint, m.hint, CASE WHEN m.resting
                THEN 'Resume the supervisor in Druid.' END) END AS hint
FROM druid.visible c
JOIN druid.latest l ON l.contract = c.id
JOIN druid.progress p ON p.contract = c.id
LEFT JOIN LATERAL (SELECT version, datasource FROM druid.revision
                   WHERE contract = c.id AND version = p.serving
                   ORDER BY revision DESC LIMIT 1) s ON true
CROSS JOIN LATERAL (
    SELECT bool_or(state = 'failed') AS failed, coalesce(bool_or(NOT noticed), false) AS unnoticed,
           bool_or(kind NOT IN ('refresh', 'sweep') OR NOT noticed) AS asked,
           sum(buckets_done) AS buckets_done, sum(buckets_left) AS buckets_left,
           sum(rows_done + t.rows_read)::bigint AS rows_done,
           sum(rows_left - t.rows_read)::bigint AS rows_left,
           min(started_at) AS started_at
    FROM druid.job o,
         LATERAL (SELECT least(coalesce(sum(rows_read), 0), o.rows_left)
                  FROM druid.task WHERE job = o.id) t (rows_read)
    WHERE contract = c.id AND open) j
LEFT JOIN LATERAL (SELECT error, hint FROM druid.job
                   WHERE contract = c.id AND open AND error IS NOT NULL
                   ORDER BY state <> 'failed', id LIMIT 1) e ON true
LEFT JOIN LATERAL (SELECT * FROM druid.stream WHERE contract = c.id
                   ORDER BY error IS NULL, version DESC LIMIT 1) m ON true;
COMMENT ON VIEW druid.status IS
    'each contract''s state, the datasource to query, and any load or error';

CREATE VIEW druid.contracts WITH (security_barrier) AS
SELECT c.name,
       format('%I.%I', l.seen #>> '{shape,schema}', l.seen #>> '{shape,name}')
           AS source,
       pg_get_userbyid(c.owner) AS owner, c.server, l.version, l.revision,
       l.datasource, s.time_column, s.time_format, s.time_zone,
       ARRAY(SELECT f ->> 'name'
             FROM jsonb_array_elements(l.definition -> 'fields') f
             WHERE NOT f ?| '{role,hidden}') AS dimensions,
       s.exclude, s.keys, s.metrics, s.paths, s.query_granularity,
       s.segment_granularity,
       coalesce(s.on_add, CASE WHEN s.dimensions IS NULL THEN 'include'
                               ELSE 'ignore' END) AS on_add,
       s.on_breaking, s.on_delete,
       justify_hours(make_interval(secs => s.refresh)) AS refresh,
       justify_hours(make_interval(secs => s.lookback)) AS lookback,
       s.input, s.format, s.tuning, s.adopted, c.pinned_at
FROM druid.visible c
JOIN druid.latest l ON l.contract = c.id,
jsonb_to_record(l.seen -> 'settings') AS s (
    time_column text, time_format text, time_zone text, dimensions text[],
    exclude text[], keys text[], metrics jsonb, paths jsonb,
    query_granularity text, segment_granularity text, on_add text,
    on_breaking text, on_delete text, refresh float8, lookback float8,
    input jsonb, format text, tuning jsonb, adopted jsonb);
COMMENT ON VIEW druid.contracts IS
    'each contract''s source, latest revision and settings';

CREATE VIEW druid.changes WITH (security_barrier) AS
SELECT h.id, c.name AS contract, h.changed_at, h.role, h.statement, h.revision,
       h.column_name, h.change, h.class, h.was, h.becomes, h.action
FROM druid.change h JOIN druid.visible c ON c.id = h.contract;
COMMENT ON VIEW druid.changes IS
    'every change that a contract has seen, and who made it';

CREATE VIEW druid.jobs WITH (security_barrier) AS
SELECT j.id, c.name AS contract, j.kind, j.version, j.state, j.since, j.until,
       j.buckets_done, j.buckets_done + j.buckets_left AS buckets,
       j.rows_done, j.rows_done + j.rows_left AS rows,
       ARRAY(SELECT id FROM druid.task WHERE job = j.id AND sent_at IS NOT NULL
             ORDER BY position) AS tasks,
       j.attempts, j.error, j.hint,
       CASE WHEN j.open AND j.error IS NOT NULL THEN j.run_at END AS retry_at,
       j.created_at, j.started_at, j.finished_at
FROM druid.job j JOIN druid.visible c ON c.id = j.contract;
COMMENT ON VIEW druid.jobs IS 'queued, running and recent work';

CREATE VIEW druid.batches WITH (security_barrier) AS
SELECT c.name AS contract, b.version,
       (SELECT datasource FROM druid.revision
        WHERE contract = b.contract AND version = b.version
        ORDER BY revision DESC LIMIT 1) AS datasource,
       b.since, b.until,
       CASE WHEN s.contract IS NOT NULL
                 OR (b.state = 'queued' AND l.held AND l.version = b.version)
            THEN 'held' ELSE b.state END AS state,
       nullif(b.gap, 'none') AS gap, b.source_rows, b.druid_rows, b.bad_values,
       b.task, b.loaded_at
FROM druid.bucket b
JOIN druid.visible c ON c.id = b.contract
JOIN druid.latest l ON l.contract = b.contract
LEFT JOIN druid.staged_bucket s
    ON s.contract = b.contract AND s.since = b.since
    AND l.held AND l.version = b.version;
COMMENT ON VIEW druid.batches IS
    'the ledger: what Druid holds of each bucket, and any gap';

-- These are the table's own rows, so pg_monitor does not see them.
CREATE VIEW druid.staging WITH (security_barrier) AS
SELECT c.name AS contract, s.since AS bucket, s.held_at,
       jsonb_array_elements(s.rows) AS data
FROM druid.staged_batch s JOIN druid.standing c ON c.id = s.contract
WHERE pg_has_role(c.owner, 'USAGE');
COMMENT ON VIEW druid.staging IS 'rows that a quarantine holds for replay';

CREATE VIEW druid.alerts WITH (security_barrier) AS
SELECT a.id, c.name AS contract, a.kind, a.opened_at, a.closed_at, a.message,
       a.detail, a.hint, a.post_error AS webhook_error
FROM druid.alert a JOIN druid.visible c ON c.id = a.contract;
COMMENT ON VIEW druid.alerts IS
    'what needs a person; open while closed_at is null';

GRANT SELECT ON druid.status, druid.contracts, druid.changes, druid.jobs,
    druid.batches, druid.staging, druid.alerts TO PUBLIC;

--
-- Functions for users.  Each checks the caller's rights itself.
--

CREATE FUNCTION druid_pin(
    source regclass, time_column text DEFAULT NULL,
    time_format text DEFAULT NULL, time_zone text DEFAULT NULL,
    dimensions text[] DEFAULT NULL, exclude text[] DEFAULT NULL,
    metrics jsonb DEFAULT NULL, query_granularity text DEFAULT NULL,
    segment_granularity text DEFAULT NULL, keys text[] DEFAULT NULL,
    paths jsonb DEFAULT NULL, on_add text DEFAULT NULL,
    on_breaking text DEFAULT NULL, on_delete text DEFAULT NULL,
    refresh interval DEFAULT NULL, lookback interval DEFAULT NULL,
    input jsonb DEFAULT NULL, format text DEFAULT NULL,
    name text DEFAULT NULL, datasource text DEFAULT NULL,
    server text DEFAULT NULL, tuning jsonb DEFAULT NULL)
RETURNS text AS 'MODULE_PATHNAME', 'pgd_pin' LANGUAGE C;
COMMENT ON FUNCTION druid_pin IS
    'record how a table becomes a Druid datasource; returns the contract''s name';

CREATE FUNCTION druid_alter(
    contract text, time_column text DEFAULT NULL,
    time_format text DEFAULT NULL, time_zone text DEFAULT NULL,
    dimensions text[] DEFAULT NULL, exclude text[] DEFAULT NULL,
    metrics jsonb DEFAULT NULL, query_granularity text DEFAULT NULL,
    segment_granularity text DEFAULT NULL, keys text[] DEFAULT NULL,
    paths jsonb DEFAULT NULL, on_add text DEFAULT NULL,
    on_breaking text DEFAULT NULL, on_delete text DEFAULT NULL,
    refresh interval DEFAULT NULL, lookback interval DEFAULT NULL,
    input jsonb DEFAULT NULL, format text DEFAULT NULL,
    name text DEFAULT NULL, datasource text DEFAULT NULL,
    server text DEFAULT NULL, tuning jsonb DEFAULT NULL,
    reset text[] DEFAULT NULL, source regclass DEFAULT NULL,
    owner regrole DEFAULT NULL)
RETURNS text AS 'MODULE_PATHNAME', 'pgd_alter' LANGUAGE C;
COMMENT ON FUNCTION druid_alter IS
    'change a contract; null leaves a setting as it is, and reset clears some';

CREATE FUNCTION druid_unpin(contract text)
RETURNS void AS 'MODULE_PATHNAME', 'pgd_unpin' LANGUAGE C;
COMMENT ON FUNCTION druid_unpin IS 'forget a contract; deletes nothing in Druid';

CREATE FUNCTION druid_drift(contract text DEFAULT NULL)
RETURNS TABLE (column_name text, change text, class text, was text,
               becomes text, action text, name text)
AS 'MODULE_PATHNAME', 'pgd_drift' LANGUAGE C;
COMMENT ON FUNCTION druid_drift IS
    'changes not yet accepted, this transaction''s too; with no name, of all contracts';

CREATE FUNCTION druid_plan(contract text)
RETURNS TABLE (action text, version int, datasource text, since timestamptz,
               until timestamptz, rows bigint, spec jsonb)
AS 'MODULE_PATHNAME', 'pgd_plan' LANGUAGE C;
COMMENT ON FUNCTION druid_plan IS
    'the tasks that druid_evolve would send, with secrets masked';

CREATE FUNCTION druid_evolve(contract text)
RETURNS TABLE (action text, version int, datasource text, job_id bigint)
AS 'MODULE_PATHNAME', 'pgd_evolve' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION druid_evolve IS
    'start a contract or accept its drift, and queue the work';

CREATE FUNCTION druid_load(
    contract text, since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL, mirror boolean DEFAULT false)
RETURNS bigint AS 'MODULE_PATHNAME', 'pgd_load' LANGUAGE C;
COMMENT ON FUNCTION druid_load IS
    'queue a load of the buckets in a range that differ from Druid';

CREATE FUNCTION druid_reindex(
    contract text, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL)
RETURNS bigint AS 'MODULE_PATHNAME', 'pgd_reindex' LANGUAGE C;
COMMENT ON FUNCTION druid_reindex IS
    'queue a rewrite of Druid''s own segments to the current revision';

CREATE FUNCTION druid_wait(contract text, timeout interval DEFAULT '1 hour')
RETURNS text AS 'MODULE_PATHNAME', 'pgd_wait' LANGUAGE C;
COMMENT ON FUNCTION druid_wait IS
    'block until the queued work is checked and queryable';

CREATE PROCEDURE druid.wait(contract text, timeout interval DEFAULT '1 hour')
AS 'MODULE_PATHNAME', 'pgd_wait' LANGUAGE C;
COMMENT ON PROCEDURE druid.wait IS 'druid_wait, without holding a snapshot';

CREATE FUNCTION druid_pause(contract text)
RETURNS void AS 'MODULE_PATHNAME', 'pgd_pause' LANGUAGE C;
COMMENT ON FUNCTION druid_pause IS 'stop all sending for a contract';

CREATE FUNCTION druid_resume(contract text)
RETURNS void AS 'MODULE_PATHNAME', 'pgd_resume' LANGUAGE C;
COMMENT ON FUNCTION druid_resume IS
    'restart sending after a pause, a restore or a clone';

CREATE FUNCTION druid_sql(contract text)
RETURNS text AS 'MODULE_PATHNAME', 'pgd_union' LANGUAGE C;
COMMENT ON FUNCTION druid_sql IS
    'Druid SQL that reads all versions as one table, each bucket from one';

CREATE FUNCTION druid_adopt(
    source regclass, spec jsonb DEFAULT NULL, datasource text DEFAULT NULL,
    time_column text DEFAULT NULL, keys text[] DEFAULT NULL,
    on_add text DEFAULT NULL, on_breaking text DEFAULT NULL,
    on_delete text DEFAULT NULL, refresh interval DEFAULT NULL,
    lookback interval DEFAULT NULL, input jsonb DEFAULT NULL, format text DEFAULT NULL,
    name text DEFAULT NULL, server text DEFAULT NULL)
RETURNS text AS 'MODULE_PATHNAME', 'pgd_adopt' LANGUAGE C;
COMMENT ON FUNCTION druid_adopt IS
    'make a contract from an existing spec, supervisor or datasource';

CREATE FUNCTION druid_validate(source regclass, spec jsonb)
RETURNS TABLE (severity text, path text, message text, fix text, layer text)
AS 'MODULE_PATHNAME', 'pgd_validate' LANGUAGE C;
COMMENT ON FUNCTION druid_validate IS
    'check any ingestion spec: its structure, and its meaning against the table';

CREATE FUNCTION druid_verify(
    contract text, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL)
RETURNS TABLE (bucket timestamptz, column_name text, measure text, ok boolean,
               postgres text, druid text, note text)
AS 'MODULE_PATHNAME', 'pgd_compare_totals' LANGUAGE C;
COMMENT ON FUNCTION druid_verify IS
    'compare the table with Druid, for each bucket and column';

CREATE FUNCTION druid_diagnose(contract text)
RETURNS TABLE (signature text, location text, evidence text, fix text,
               column_name text, since timestamptz, until timestamptz)
AS 'MODULE_PATHNAME', 'pgd_diagnose' LANGUAGE C;
COMMENT ON FUNCTION druid_diagnose IS
    'find silent schema faults in a datasource, and the call that repairs each';

CREATE FUNCTION druid_dismiss(alert bigint)
RETURNS void AS 'MODULE_PATHNAME', 'pgd_dismiss' LANGUAGE C;
COMMENT ON FUNCTION druid_dismiss IS
    'close an alert; it opens again only if it has something new to say';

CREATE FUNCTION druid.read(job bigint, part int, token text)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'pgd_read' LANGUAGE C STRICT;
COMMENT ON FUNCTION druid.read IS
    'the rows of one query of a running job; Druid''s tasks call it';

--
-- Servers and DDL.
--

CREATE FUNCTION druid.validator(text[], oid)
RETURNS void AS 'MODULE_PATHNAME', 'pgd_validator' LANGUAGE C STRICT;
COMMENT ON FUNCTION druid.validator IS 'internal: check the options of a server or user mapping';
CREATE FOREIGN DATA WRAPPER pg_druid VALIDATOR druid.validator;
COMMENT ON FOREIGN DATA WRAPPER pg_druid IS 'addresses and logins of Druid clusters';

CREATE FUNCTION druid.on_ddl()
RETURNS event_trigger AS 'MODULE_PATHNAME', 'pgd_on_ddl' LANGUAGE C;
CREATE EVENT TRIGGER pg_druid ON ddl_command_start EXECUTE FUNCTION druid.on_ddl();
ALTER EVENT TRIGGER pg_druid ENABLE ALWAYS;
COMMENT ON FUNCTION druid.on_ddl IS 'internal: the event trigger''s function';
COMMENT ON EVENT TRIGGER pg_druid IS 'notices DDL on the sources of Druid contracts';

-- ALTER DEFAULT PRIVILEGES must not open the private tables.
DO $$
DECLARE
    target record;
BEGIN
    FOR target IN
        SELECT DISTINCT c.oid::regclass AS name, a.grantee,
               c.relname IN ('status', 'contracts', 'changes', 'jobs', 'batches',
                             'staging', 'alerts') AS for_users
        FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.relnamespace = 'druid'::regnamespace AND a.grantee <> c.relowner
    LOOP
        CONTINUE WHEN target.for_users;
        EXECUTE format('REVOKE ALL ON %s FROM %s', target.name,
            CASE target.grantee WHEN 0 THEN 'PUBLIC'
                                ELSE target.grantee::regrole::text END);
    END LOOP;
END
$$;

-- Nor must it close what is for everyone.  Even pg_dump --schema-only reads the
-- sequences that are dumped.
DO $$
DECLARE
    target regprocedure;
BEGIN
    FOR target IN
        SELECT p.oid FROM pg_proc p
        JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = (p.tableoid, p.oid, 'e')
        JOIN pg_extension e ON e.oid = d.refobjid
        WHERE e.extname = 'pg_druid' AND p.proname NOT IN ('agenda', 'queue_due', 'forget')
    LOOP
        EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', target);
    END LOOP;
    IF to_regrole('druid') IS NOT NULL THEN
        RAISE WARNING 'schema "druid" is now first in the default search_path of role "druid"'
            USING HINT = 'If that role uses this database, run ALTER ROLE druid SET search_path = public.';
    END IF;
END
$$;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA druid TO PUBLIC;
