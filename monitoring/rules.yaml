# Prometheus alert rules for the metrics of pg_druid.collector.yml.
# docs/runbook.md says what to do about each.

groups:
  - name: pg_druid
    rules:
      - alert: PgDruidQuarantined
        expr: pg_druid_contract_quarantined == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A breaking change has stopped the loads of {{ $labels.contract }}
          description: druid.alerts in {{ $labels.datname }} has the change, and the call that accepts it.

      - alert: PgDruidFailed
        expr: pg_druid_contract_failed == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A job or the stream of {{ $labels.contract }} keeps failing
          description: druid.status in {{ $labels.datname }} has the error and a hint.

      - alert: PgDruidPaused
        expr: pg_druid_contract_paused == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Contract {{ $labels.contract }} is paused
          description: druid.status in {{ $labels.datname }} says why, unless someone called druid_pause.

      - alert: PgDruidLagging
        expr: >
          pg_druid_contract_lag_seconds > 2 * (pg_druid_contract_refresh_seconds > 0) + 900
          unless pg_druid_contract_paused + pg_druid_contract_failed > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Druid is {{ $value | humanizeDuration }} behind {{ $labels.contract }}
          description: druid.jobs in {{ $labels.datname }} shows what the worker is doing.

      - alert: PgDruidUnsynced
        expr: >
          pg_druid_contract_unsynced_seconds > 3 * (pg_druid_contract_sync_seconds > 0) + 900
          unless pg_druid_contract_paused + pg_druid_contract_failed + pg_druid_contract_quarantined + pg_druid_contract_differing > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The rows of {{ $labels.contract }} were last proved equal {{ $value | humanizeDuration }} ago
          description: druid.status in {{ $labels.datname }} has synced_at, and what the worker waits for.

      - alert: PgDruidDiffers
        expr: pg_druid_contract_differing > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} buckets of {{ $labels.contract }} differ from the table"
          description: The gap alert in druid.alerts in {{ $labels.datname }} has both answers.

      - alert: PgDruidStreamLagging
        expr: >
          (pg_druid_contract_stream_lag_records > 100000 or pg_druid_contract_stream_lag_seconds > 300)
          unless pg_druid_contract_paused + pg_druid_contract_failed + pg_druid_contract_quarantined > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The supervisor of {{ $labels.contract }} is not keeping up
          description: druid.status in {{ $labels.datname }} has its lag.

      - alert: PgDruidGap
        expr: pg_druid_alerts_open{kind!~"quarantine|failure|stream|gap"} > 0
        labels:
          severity: warning
        annotations:
          summary: Druid lacks, or may come to lack, data of {{ $labels.contract }}
          description: See the {{ $labels.kind }} alert in druid.alerts in {{ $labels.datname }}.
