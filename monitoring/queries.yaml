# For postgres_exporter's --extend.query-path. Its role needs pg_monitor, and it
# must connect to each database that has the extension.

pg_druid_contract:
  query: |
    SELECT current_database() AS datname, name AS contract,
           (s.state = 'quarantined')::int AS quarantined,
           (s.state = 'failed')::int AS failed,
           (s.state = 'paused')::int AS paused,
           s.version,
           extract(epoch FROM now() - coalesce(s.compared_at, j.queued_at))::float8 AS lag_seconds,
           extract(epoch FROM c.refresh)::float8 AS refresh_seconds,
           s.lag AS stream_lag_records,
           extract(epoch FROM s.lag_time)::float8 AS stream_lag_seconds,
           coalesce(s.rows - s.rows_done, 0) AS rows_left
    FROM druid.status s
    JOIN druid.contracts c USING (name)
    LEFT JOIN (SELECT contract AS name, min(created_at) AS queued_at
               FROM druid.jobs GROUP BY 1) j USING (name)
  metrics:
    - datname:
        usage: LABEL
        description: The database
    - contract:
        usage: LABEL
        description: The contract
    - quarantined:
        usage: GAUGE
        description: 1 while a breaking change waits for a decision
    - failed:
        usage: GAUGE
        description: 1 while a job or a stream needs a person
    - paused:
        usage: GAUGE
        description: 1 after druid_pause, a restore or a clone, or while the supervisor is suspended
    - version:
        usage: GAUGE
        description: The version to query
    - lag_seconds:
        usage: GAUGE
        description: Time since the last good refresh began or, before one, since the first load was queued
    - refresh_seconds:
        usage: GAUGE
        description: The contract's refresh, or 0 if it has none
    - stream_lag_records:
        usage: GAUGE
        description: Records that a Kafka supervisor has yet to read
    - stream_lag_seconds:
        usage: GAUGE
        description: How far a Kinesis supervisor is behind
    - rows_left:
        usage: GAUGE
        description: Rows that are planned and not yet verified

pg_druid_alerts:
  query: |
    SELECT current_database() AS datname, contract, kind, count(*) AS open
    FROM druid.alerts WHERE closed_at IS NULL GROUP BY contract, kind
  metrics:
    - datname:
        usage: LABEL
        description: The database
    - contract:
        usage: LABEL
        description: The contract
    - kind:
        usage: LABEL
        description: The kind of alert, as in druid.alerts
    - open:
        usage: GAUGE
        description: Alerts that are open
