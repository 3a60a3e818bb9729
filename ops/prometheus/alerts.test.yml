# promtool test rules ops/prometheus/alerts.test.yml
# Each alert is quiet at first and fires later. Series that resemble the fault, and must not fire, stand beside it.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - series: up{job="factmill-worker", instance="a"}
        values: 1x4 0x10
      - series: up{job="factmill-node", instance="b"}
        values: 1x4 0 1x10
      - series: up{job="other", instance="c"}
        values: 0x15
    alert_rule_test:
      - {alertname: FactmillProcessDown, eval_time: 6m}
      - alertname: FactmillProcessDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: factmill-worker, instance: a}
            exp_annotations:
              summary: factmill-worker at a does not answer.
              runbook: docs/runbook.md#factmillprocessdown

  - interval: 1m
    input_series:
      - series: factmill_store_up
        values: 1x4 stale
    alert_rule_test:
      - {alertname: FactmillNoNode, eval_time: 6m}
      - alertname: FactmillNoNode
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No node is reporting, so most other alerts cannot fire.
              runbook: docs/runbook.md#factmillnonode

  - interval: 1m
    input_series:
      - series: factmill_store_up{instance="a"}
        values: 1x4 0x10
      - series: factmill_store_up{instance="b"}
        values: 1x4 0 1x10
    alert_rule_test:
      - {alertname: FactmillStoreDown, eval_time: 6m}
      - alertname: FactmillStoreDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a cannot read its broker or its database.
              runbook: docs/runbook.md#factmillstoredown

  - interval: 1m
    input_series:
      - series: factmill_faults{kind="topic_missing"}
        values: 0x4 1x10
      - series: factmill_faults{kind="index_ahead"}
        values: 0 1 0x12
      - series: factmill_faults{kind="stalled"}
        values: 1x15
    alert_rule_test:
      - {alertname: FactmillStoreDamaged, eval_time: 4m}
      - alertname: FactmillStoreDamaged
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, kind: topic_missing}
            exp_annotations:
              summary: The store has the fault topic_missing.
              runbook: docs/runbook.md#factmillstoredamaged

  - interval: 1m
    input_series:
      - series: factmill_faults{kind="stalled"}
        values: 0 1 1 0 0 1x10
      - series: factmill_faults{kind="topic_missing"}
        values: 1x15
    alert_rule_test:
      - {alertname: FactmillStalled, eval_time: 8m}
      - alertname: FactmillStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Workers are running, and input does not move.
              runbook: docs/runbook.md#factmillstalled

  - interval: 1m
    input_series:
      - series: factmill_open_transaction_seconds{stage="normalize", topic="factmill.artifacts"}
        values: 0+60x30
      - series: factmill_stage_lag_seconds{stage="normalize"}
        values: 0+60x30
      - series: factmill_stage_lag_records{stage="normalize"}
        values: 2000+100x30
      - series: factmill_open_transaction_seconds{stage="input:flink", topic="orders"}
        values: 0 55 115 0 55 115 0x24
    alert_rule_test:
      - {alertname: FactmillTransactionOpen, eval_time: 3m}
      - alertname: FactmillTransactionOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, stage: normalize, topic: factmill.artifacts}
            exp_annotations:
              summary: A producer's open transaction in factmill.artifacts holds up normalize.
              runbook: docs/runbook.md#factmilltransactionopen
      - {alertname: FactmillStageLate, eval_time: 20m}
      - {alertname: FactmillStageBehind, eval_time: 20m}

  - interval: 1m
    input_series:
      - series: factmill_restore_remaining_records{instance="a", stage="track", partition="0"}
        values: 90000-1000x20
      - series: factmill_restore_remaining_records{instance="b", stage="track", partition="1"}
        values: 0 500 0x18
      - series: factmill_faults{kind="stalled"}
        values: 1x20
    alert_rule_test:
      - {alertname: FactmillRestoring, eval_time: 2m}
      - alertname: FactmillRestoring
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The worker at a is restoring its tables, and their input waits.
              runbook: docs/runbook.md#factmillrestoring
      - {alertname: FactmillStalled, eval_time: 15m}

  - interval: 1m
    input_series:
      - series: factmill_warnings{kind="topic_recreated"}
        values: 0x4 1x10
      - series: factmill_warnings{kind="topic_misconfigured"}
        values: 1x15
    alert_rule_test:
      - {alertname: FactmillInputChanged, eval_time: 4m}
      - alertname: FactmillInputChanged
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, kind: topic_recreated}
            exp_annotations:
              summary: An input has the warning topic_recreated.
              runbook: docs/runbook.md#factmillinputchanged

  - interval: 1m
    input_series:
      - series: factmill_stage_outcomes_total{stage="normalize", outcome="expired"}
        values: 7x4 12x10
      - series: factmill_stage_outcomes_total{stage="track", outcome="applied"}
        values: 0+10x15
    alert_rule_test:
      - {alertname: FactmillInputExpired, eval_time: 4m}
      - alertname: FactmillInputExpired
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, stage: normalize}
            exp_annotations:
              summary: Input of normalize expired before it was read.
              runbook: docs/runbook.md#factmillinputexpired

  - interval: 1m
    input_series:
      - series: factmill_index_rebuilds_total{instance="a"}
        values: 0x4 1x10
      - series: factmill_index_rebuilds_total{instance="b"}
        values: 1x15
    alert_rule_test:
      - {alertname: FactmillIndexRebuilt, eval_time: 4m}
      - alertname: FactmillIndexRebuilt
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The index of a did not match its store.
              runbook: docs/runbook.md#factmillindexrebuilt

  - interval: 1m
    input_series:
      - series: factmill_workers
        values: 2 0 1 1 1 0x10
    alert_rule_test:
      - {alertname: FactmillNoWorkers, eval_time: 6m}
      - alertname: FactmillNoWorkers
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker is running, so artifacts wait.
              runbook: docs/runbook.md#factmillnoworkers

  - interval: 1m
    input_series:
      - series: factmill_stage_lag_seconds{stage="track"}
        values: 0+60x10
      - series: factmill_stage_lag_records{stage="track"}
        values: 1x10
      - series: factmill_stage_lag_seconds{stage="link"}
        values: 30x10
      - series: factmill_stage_lag_seconds{stage="embed"}
        values: 900x10
    alert_rule_test:
      - {alertname: FactmillStageLate, eval_time: 5m}
      - alertname: FactmillStageLate
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, stage: track}
            exp_annotations:
              summary: Input of track waits for over two minutes.
              runbook: docs/runbook.md#factmillstagelate

  - interval: 1m
    input_series:
      - series: factmill_stage_lag_records{stage="track"}
        values: 2000+100x30
      - series: factmill_stage_lag_records{stage="link"}
        values: 90000-1000x30
      - series: factmill_stage_lag_records{stage="dedup"}
        values: 8x30
      - series: factmill_stage_lag_records{stage="embed"}
        values: 5000x30
    alert_rule_test:
      - {alertname: FactmillStageBehind, eval_time: 9m}
      - alertname: FactmillStageBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, stage: track}
            exp_annotations:
              summary: track is behind, and is not catching up.
              runbook: docs/runbook.md#factmillstagebehind

  - interval: 1m
    input_series:
      - series: factmill_embedding_backlog_records
        values: 90000-1000x40 50000x60
    alert_rule_test:
      - {alertname: FactmillEmbeddingBehind, eval_time: 40m}
      - alertname: FactmillEmbeddingBehind
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Facts wait for their vectors, and the backlog is not shrinking.
              runbook: docs/runbook.md#factmillembeddingbehind

  - interval: 1m
    input_series:
      - series: factmill_fact_latency_seconds_bucket{le="10"}
        values: 0+100x20 2090+90x30
      - series: factmill_fact_latency_seconds_bucket{le="30"}
        values: 0+100x51
      - series: factmill_fact_latency_seconds_bucket{le="+Inf"}
        values: 0+100x51
    alert_rule_test:
      - {alertname: FactmillFactsSlow, eval_time: 20m}
      - alertname: FactmillFactsSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1% of artifacts take more than 10 s to become facts.
              runbook: docs/runbook.md#factmillfactsslow

  - interval: 1m
    input_series:
      - series: factmill_dead_letters_total{reason="processor_failed"}
        values: 0x5 1x5
      - series: factmill_dead_letters_total{reason="invalid_json"}
        values: 0+1x11
    alert_rule_test:
      - {alertname: FactmillProcessorFailed, eval_time: 4m}
      - alertname: FactmillProcessorFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, reason: processor_failed}
            exp_annotations:
              summary: A record met a bug, and is now a dead letter.
              runbook: docs/runbook.md#factmillprocessorfailed

  - interval: 1m
    input_series:
      - series: factmill_dead_letters_total{reason="invalid_json", instance="a"}
        values: 0+5x20 150+50x10
      - series: factmill_dead_letters_total{reason="invalid_json", instance="b"}
        values: 0+5x20 150+50x10
    alert_rule_test:
      - {alertname: FactmillManyDeadLetters, eval_time: 20m}
      - alertname: FactmillManyDeadLetters
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 100 inputs were refused in 15 minutes.
              runbook: docs/runbook.md#factmillmanydeadletters

  - interval: 1m
    input_series:
      - series: factmill_index_following{instance="a"}
        values: 1x4 0x10
      - series: factmill_index_following{instance="b"}
        values: 1x15
      - series: factmill_index_lag_records{instance="b"}
        values: 0x4 20000x10
      - series: factmill_index_lag_records{instance="c"}
        values: 50x15
    alert_rule_test:
      - {alertname: FactmillIndexBehind, eval_time: 8m}
      - alertname: FactmillIndexBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The index of a is not current.
              runbook: docs/runbook.md#factmillindexbehind
          - exp_labels: {severity: critical, instance: b}
            exp_annotations:
              summary: The index of b is not current.
              runbook: docs/runbook.md#factmillindexbehind

  - interval: 1m
    input_series:
      - series: factmill_http_requests_total{status="200"}
        values: 0+100x30
      - series: factmill_http_requests_total{status="422"}
        values: 0+50x30
      - series: factmill_http_requests_total{status="503"}
        values: 0x12 10+10x17
    alert_rule_test:
      - {alertname: FactmillRequestsFailing, eval_time: 12m}
      - alertname: FactmillRequestsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Over 1% of requests fail or are shed.
              runbook: docs/runbook.md#factmillrequestsfailing

  - interval: 1m
    input_series:
      - series: factmill_http_request_seconds_bucket{route="/v1/search", le="1"}
        values: 0+100x15 1580+80x20
      - series: factmill_http_request_seconds_bucket{route="/v1/search", le="2.5"}
        values: 0+100x36
      - series: factmill_http_request_seconds_bucket{route="/v1/search", le="+Inf"}
        values: 0+100x36
    alert_rule_test:
      - {alertname: FactmillSearchSlow, eval_time: 15m}
      - alertname: FactmillSearchSlow
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 5% of searches take more than a second.
              runbook: docs/runbook.md#factmillsearchslow

  - interval: 1m
    input_series:
      - series: factmill_degraded_total{missing="vectors"}
        values: 0+9x30
      - series: factmill_degraded_total{missing="llm"}
        values: 0x12 1+1x17
    alert_rule_test:
      - {alertname: FactmillDegraded, eval_time: 12m}
      - alertname: FactmillDegraded
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, missing: llm}
            exp_annotations:
              summary: Results are being made without the llm.
              runbook: docs/runbook.md#factmilldegraded

  - interval: 1m
    input_series:
      - series: factmill_cache_redis_errors_total
        values: 0x3 4x8 5+1x17
    alert_rule_test:
      - {alertname: FactmillRedisFailing, eval_time: 12m}
      - alertname: FactmillRedisFailing
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Redis is down or slow, so the nodes share no cache.
              runbook: docs/runbook.md#factmillredisfailing

  - interval: 1m
    input_series:
      - series: factmill_sync_last_success_timestamp_seconds{service="gitlab"}
        values: 0x400
      - series: factmill_sync_last_success_timestamp_seconds{service="youtrack"}
        values: 0+60x400
    alert_rule_test:
      - {alertname: FactmillSyncStale, eval_time: 5h}
      - alertname: FactmillSyncStale
        eval_time: 6h10m
        exp_alerts:
          - exp_labels: {severity: warning, service: gitlab}
            exp_annotations:
              summary: A gitlab project has not been synced for six hours.
              runbook: docs/runbook.md#factmillsyncstale

  - interval: 1m
    input_series:
      - series: factmill_sink_state{state="outage", instance="a"}
        values: 1x20
      - series: factmill_sink_lag_records{topic="facts", instance="b"}
        values: 20000x20
      - series: factmill_sink_state{state="outage", instance="c"}
        values: 0x20
      - series: factmill_sink_state{state="standby", instance="c"}
        values: 1x20
      - series: factmill_sink_lag_seconds{instance="c"}
        values: 1x20
      - series: factmill_sink_lag_seconds{instance="d"}
        values: 180+60x20
    alert_rule_test:
      - {alertname: FactmillSinkBehind, eval_time: 9m}
      - alertname: FactmillSinkBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The tables of the sink at a are not current.
              runbook: docs/runbook.md#factmillsinkbehind
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: The tables of the sink at b are not current.
              runbook: docs/runbook.md#factmillsinkbehind
          - exp_labels: {severity: warning, instance: d}
            exp_annotations:
              summary: The tables of the sink at d are not current.
              runbook: docs/runbook.md#factmillsinkbehind

  - interval: 1m
    input_series:
      - series: process_resident_memory_bytes{job="factmill-worker", instance="a"}
        values: 1000000000+30000000x120
      - series: process_resident_memory_bytes{job="factmill-node", instance="b"}
        values: 4000000000x120
    alert_rule_test:
      - {alertname: FactmillMemoryGrowing, eval_time: 80m}
      - alertname: FactmillMemoryGrowing
        eval_time: 95m
        exp_alerts:
          - exp_labels: {severity: warning, job: factmill-worker, instance: a}
            exp_annotations:
              summary: a holds over 1 GiB, and has grown by half in an hour.
              runbook: docs/runbook.md#factmillmemorygrowing
