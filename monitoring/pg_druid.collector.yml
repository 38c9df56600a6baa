# A collector for sql_exporter. Its role needs pg_monitor, and it needs a target for
# each database that has the extension.

collector_name: pg_druid

metrics:
  - metric_name: pg_druid_contract_quarantined
    type: gauge
    help: 1 while a breaking change waits for a decision
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - quarantined
  - metric_name: pg_druid_contract_failed
    type: gauge
    help: 1 while a job or a stream needs a person
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - failed
  - metric_name: pg_druid_contract_paused
    type: gauge
    help: 1 after druid_pause, a restore or a clone, or while the supervisor is suspended
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - paused
  - metric_name: pg_druid_contract_version
    type: gauge
    help: The version to query
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - version
  - metric_name: pg_druid_contract_differing
    type: gauge
    help: Buckets that differ from the table, and will not mend by themselves
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - differing
  - metric_name: pg_druid_contract_lag_seconds
    type: gauge
    help: Time since the last good refresh began or, before one, since the first load was queued
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - lag_seconds
  - metric_name: pg_druid_contract_unsynced_seconds
    type: gauge
    help: Time since all rows were known to be equal or, before that, since the first load was queued
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - unsynced_seconds
  - metric_name: pg_druid_contract_refresh_seconds
    type: gauge
    help: The contract's refresh, or 0 if it has none
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - refresh_seconds
  - metric_name: pg_druid_contract_sync_seconds
    type: gauge
    help: How often all rows are proved equal, which is refresh with a change log and sweep without; 0 for never
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - sync_seconds
  - metric_name: pg_druid_contract_stream_lag_records
    type: gauge
    help: Records that a Kafka supervisor has yet to read
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - stream_lag_records
  - metric_name: pg_druid_contract_stream_lag_seconds
    type: gauge
    help: How far a Kinesis supervisor is behind
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - stream_lag_seconds
  - metric_name: pg_druid_contract_rows_left
    type: gauge
    help: Rows that are planned and not yet verified
    query_ref: contracts
    key_labels:
      - datname
      - contract
    values:
      - rows_left
  - metric_name: pg_druid_alerts_open
    type: gauge
    help: Alerts that are open
    query_ref: alerts
    key_labels:
      - datname
      - contract
      - kind
    values:
      - open

queries:
  - query_name: contracts
    query: |
      SELECT current_database() AS datname, name AS contract,
             (s.state = 'quarantined')::int AS quarantined,
             (s.state = 'failed')::int AS failed,
             (s.state = 'paused')::int AS paused,
             s.version, s.differing,
             coalesce(extract(epoch FROM now() - coalesce(s.compared_at, j.queued_at)), 0)::float8 AS lag_seconds,
             coalesce(extract(epoch FROM now() - coalesce(s.synced_at, j.queued_at)), 0)::float8 AS unsynced_seconds,
             extract(epoch FROM c.refresh)::float8 AS refresh_seconds,
             extract(epoch FROM CASE WHEN c.change_log OR c.refresh = '0' OR c.input ? 'inputSource'
                                     THEN c.refresh ELSE c.sweep END)::float8 AS sync_seconds,
             coalesce(s.lag, 0) AS stream_lag_records,
             coalesce(extract(epoch FROM s.lag_time), 0)::float8 AS stream_lag_seconds,
             coalesce(s.rows - s.rows_done, 0) AS rows_left
      FROM druid.status s
      JOIN druid.contracts c USING (name)
      LEFT JOIN (SELECT contract AS name, min(created_at) AS queued_at
                 FROM druid.jobs GROUP BY 1) j USING (name)
  - query_name: alerts
    query: |
      SELECT current_database() AS datname, contract, kind, count(*) AS open
      FROM druid.alerts WHERE closed_at IS NULL GROUP BY contract, kind
