# Each alert has an entry in docs/runbook.md, and a test in alerts.test.yml.
# Every rule keeps the label `deployment`. Targets that lack it count as one deployment.
groups:
  - name: factmill
    rules:
      - record: factmill:processes:found
        expr: count by (deployment, job) (up{job=~"factmill.*"})

      # This is the most that a job has kept up for ten minutes, so the extra process of a rolling update is left out.
      - record: factmill:processes:expected
        expr: >
          max_over_time((
            min_over_time(factmill:processes:found[10m])
            and factmill:processes:found
            and factmill:processes:found offset 10m
          )[6h:1m])

      # A process that has left service discovery has no `up` any more, so it is missed by counting.
      - alert: FactmillProcessDown
        expr: >
          up{job=~"factmill.*"} == 0
          or factmill:processes:expected unless factmill:processes:found >= factmill:processes:expected
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.instance }}{{ $labels.job }} at {{ $labels.instance }} does not answer.
            {{- else }}Prometheus finds fewer processes of {{ $labels.job }} than the {{ $value }} that it had.{{ end }}
          runbook: docs/runbook.md#factmillprocessdown

      - alert: FactmillNoNode
        expr: >
          (group by (deployment) (factmill:processes:expected) unless on (deployment) factmill_store_up)
          or on () absent(factmill_store_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No node is reporting, so most other alerts cannot fire.
          runbook: docs/runbook.md#factmillnonode

      - alert: FactmillStoreDown
        expr: factmill_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its broker or its database."
          runbook: docs/runbook.md#factmillstoredown

      - alert: FactmillStoreDamaged
        expr: max by (deployment, kind) (factmill_faults{kind!="stalled"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store has the fault {{ $labels.kind }}."
          runbook: docs/runbook.md#factmillstoredamaged

      # A restore also keeps input from moving. It is no stall while it advances.
      - alert: FactmillStalled
        expr: >
          max by (deployment) (factmill_faults{kind="stalled"}) > 0
          unless on (deployment)
          (factmill_restore_remaining_records > 0 and delta(factmill_restore_remaining_records[2m]) < 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Workers are running, and input does not move.
          runbook: docs/runbook.md#factmillstalled

      - alert: FactmillTransactionOpen
        expr: max by (deployment, stage, topic) (factmill_open_transaction_seconds) > 2 * 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A producer's open transaction in {{ $labels.topic }} holds up {{ $labels.stage }}."
          runbook: docs/runbook.md#factmilltransactionopen

      - alert: FactmillRestoring
        expr: sum by (deployment, instance) (factmill_restore_remaining_records) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "The worker at {{ $labels.instance }} is restoring its tables, and their input waits."
          runbook: docs/runbook.md#factmillrestoring

      - alert: FactmillInputChanged
        expr: max by (deployment, kind) (factmill_warnings{kind=~"topic_recreated|topic_resized"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "An input has the warning {{ $labels.kind }}."
          runbook: docs/runbook.md#factmillinputchanged

      - alert: FactmillInputExpired
        expr: max by (deployment, stage) (increase(factmill_stage_outcomes_total{outcome="expired"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Input of {{ $labels.stage }} expired before it was read."
          runbook: docs/runbook.md#factmillinputexpired

      - alert: FactmillIndexRebuilt
        expr: increase(factmill_index_rebuilds_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The index of {{ $labels.instance }} did not match its store."
          runbook: docs/runbook.md#factmillindexrebuilt

      - alert: FactmillNoWorkers
        expr: max by (deployment) (factmill_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running, so artifacts wait.
          runbook: docs/runbook.md#factmillnoworkers

      - alert: FactmillStageLate
        expr: >
          max by (deployment, stage) (factmill_stage_lag_seconds{stage!="embed"}) > 2 * 60
          unless on (deployment, stage) factmill_open_transaction_seconds > 2 * 60
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Input of {{ $labels.stage }} waits for over two minutes."
          runbook: docs/runbook.md#factmillstagelate

      - alert: FactmillStageBehind
        expr: >
          max by (deployment, stage) (factmill_stage_lag_records{stage!="embed"}) > 1000
          and max by (deployment, stage) (deriv(factmill_stage_lag_records[5m])) >= 0
          unless on (deployment, stage) factmill_open_transaction_seconds > 2 * 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} is behind, and is not catching up."
          runbook: docs/runbook.md#factmillstagebehind

      - alert: FactmillEmbeddingBehind
        expr: >
          max by (deployment) (factmill_embedding_backlog_records) > 1000
          and max by (deployment) (deriv(factmill_embedding_backlog_records[15m])) >= 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Facts wait for their vectors, and the backlog is not shrinking.
          runbook: docs/runbook.md#factmillembeddingbehind

      - alert: FactmillFactsSlow
        expr: >
          histogram_quantile(0.99, sum by (deployment, le) (rate(factmill_fact_latency_seconds_bucket[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of artifacts take more than 10 s to become facts.
          runbook: docs/runbook.md#factmillfactsslow

      - alert: FactmillProcessorFailed
        expr: max by (deployment, reason) (increase(factmill_dead_letters_total{reason=~".*_failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A record met a bug, and is now a dead letter.
          runbook: docs/runbook.md#factmillprocessorfailed

      - alert: FactmillManyDeadLetters
        expr: >
          sum by (deployment) (max by (deployment, reason) (increase(factmill_dead_letters_total[15m]))) > 100
        labels: {severity: warning}
        annotations:
          summary: Over 100 inputs were refused in 15 minutes.
          runbook: docs/runbook.md#factmillmanydeadletters

      - alert: FactmillIndexBehind
        expr: factmill_index_following == 0 or factmill_index_lag_records > 10000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The index of {{ $labels.instance }} is not current."
          runbook: docs/runbook.md#factmillindexbehind

      - alert: FactmillRequestsFailing
        expr: >
          sum by (deployment) (rate(factmill_http_requests_total{status=~"5..|429"}[5m]))
          / sum by (deployment) (rate(factmill_http_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail or are shed.
          runbook: docs/runbook.md#factmillrequestsfailing

      - alert: FactmillSearchSlow
        expr: >
          histogram_quantile(
            0.95, sum by (deployment, le) (rate(factmill_http_request_seconds_bucket{route="/v1/search"}[5m]))
          ) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of searches take more than a second.
          runbook: docs/runbook.md#factmillsearchslow

      - alert: FactmillDegraded
        expr: sum by (deployment, missing) (rate(factmill_degraded_total{missing=~"embedder|llm.*"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Results are being made without the {{ $labels.missing }}."
          runbook: docs/runbook.md#factmilldegraded

      - alert: FactmillRedisFailing
        expr: sum by (deployment) (rate(factmill_cache_redis_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Redis is down or slow, so the nodes share no cache.
          runbook: docs/runbook.md#factmillredisfailing

      - alert: FactmillSyncStale
        expr: time() - max by (deployment, service) (factmill_sync_last_success_timestamp_seconds) > 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.service }} project has not been synced for six hours."
          runbook: docs/runbook.md#factmillsyncstale

      - alert: FactmillSinkBehind
        expr: >
          max by (deployment, instance) (factmill_sink_state{state="outage"}) == 1
          or sum by (deployment, instance) (factmill_sink_lag_records) > 10000
          or max by (deployment, instance) (factmill_sink_lag_seconds) > 2 * 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The tables of the sink at {{ $labels.instance }} are not current."
          runbook: docs/runbook.md#factmillsinkbehind

      - alert: FactmillMemoryGrowing
        expr: >
          process_resident_memory_bytes{job=~"factmill.*"} > 2^30
          and process_resident_memory_bytes > 1.5 * process_resident_memory_bytes offset 1h
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds over 1 GiB, and has grown by half in an hour."
          runbook: docs/runbook.md#factmillmemorygrowing
