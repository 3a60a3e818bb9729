# promtool test rules ops/prometheus/deployments.test.yml
# Two deployments share a Prometheus. What is wrong in `test` must fire, and must not be hidden by `prod`.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  # A worker of `test` leaves DNS. In `prod`, a rolling update replaces one and has three for a while.
  - interval: 1m
    input_series:
      - series: up{deployment="prod", job="factmill-worker", instance="a"}
        values: 1x40
      - series: up{deployment="prod", job="factmill-worker", instance="b"}
        values: 1x16 stale
      - series: up{deployment="prod", job="factmill-worker", instance="c"}
        values: _x13 1x27
      - series: up{deployment="test", job="factmill-worker", instance="d"}
        values: 1x40
      - series: up{deployment="test", job="factmill-worker", instance="e"}
        values: 1x19 stale _x9 1x10
    alert_rule_test:
      - {alertname: FactmillProcessDown, eval_time: 21m}
      - alertname: FactmillProcessDown
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: test, job: factmill-worker}
            exp_annotations:
              summary: Prometheus finds fewer processes of factmill-worker than the 2 that it had.
              runbook: docs/runbook.md#factmillprocessdown
      - {alertname: FactmillProcessDown, eval_time: 32m}

  # The only node of `test` leaves DNS.
  - interval: 1m
    input_series:
      - series: up{deployment="prod", job="factmill-node", instance="a"}
        values: 1x30
      - series: up{deployment="test", job="factmill-node", instance="b"}
        values: 1x19 stale
      - series: factmill_store_up{deployment="prod"}
        values: 1x30
      - series: factmill_store_up{deployment="test"}
        values: 1x19 stale
    alert_rule_test:
      - {alertname: FactmillNoNode, eval_time: 21m}
      - alertname: FactmillNoNode
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: critical, deployment: test}
            exp_annotations:
              summary: No node is reporting, so most other alerts cannot fire.
              runbook: docs/runbook.md#factmillnonode
      - alertname: FactmillProcessDown
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: test, job: factmill-node}
            exp_annotations:
              summary: Prometheus finds fewer processes of factmill-node than the 1 that it had.
              runbook: docs/runbook.md#factmillprocessdown

  # Series from before the targets had the label linger for five minutes, and are not missed afterwards.
  - interval: 1m
    input_series:
      - series: up{job="factmill-node", instance="a"}
        values: 1
      - series: up{deployment="prod", job="factmill-node", instance="a"}
        values: 1x30
      - series: factmill_store_up{deployment="prod"}
        values: 1x30
    alert_rule_test:
      - {alertname: FactmillProcessDown, eval_time: 20m}
      - {alertname: FactmillNoNode, eval_time: 20m}

  # A healthy or busy `prod` does not outweigh `test`.
  - interval: 1m
    input_series:
      - series: factmill_workers{deployment="prod"}
        values: 2x15
      - series: factmill_workers{deployment="test"}
        values: 0x15
      - series: factmill_http_requests_total{deployment="prod", status="200"}
        values: 0+100000x15
      - series: factmill_http_requests_total{deployment="test", status="200"}
        values: 0+10x15
      - series: factmill_http_requests_total{deployment="test", status="503"}
        values: 0+10x15
    alert_rule_test:
      - alertname: FactmillNoWorkers
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, deployment: test}
            exp_annotations:
              summary: No worker is running, so artifacts wait.
              runbook: docs/runbook.md#factmillnoworkers
      - alertname: FactmillRequestsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, deployment: test}
            exp_annotations:
              summary: Over 1% of requests fail or are shed.
              runbook: docs/runbook.md#factmillrequestsfailing

  # An open transaction or an advancing restore in `prod` explains nothing in `test`, whose own restore is stuck.
  - interval: 1m
    input_series:
      - series: factmill_stage_lag_seconds{deployment="prod", stage="normalize"}
        values: 0+60x15
      - series: factmill_stage_lag_seconds{deployment="test", stage="normalize"}
        values: 0+60x15
      - series: factmill_open_transaction_seconds{deployment="prod", stage="normalize"}
        values: 0+60x15
      - series: factmill_open_transaction_seconds{deployment="test", stage="normalize"}
        values: 0x15
      - series: factmill_faults{deployment="prod", kind="stalled"}
        values: 1x15
      - series: factmill_faults{deployment="test", kind="stalled"}
        values: 1x15
      - series: factmill_restore_remaining_records{deployment="prod"}
        values: 9000-100x15
      - series: factmill_restore_remaining_records{deployment="test"}
        values: 9000x15
    alert_rule_test:
      - alertname: FactmillStageLate
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, deployment: test, stage: normalize}
            exp_annotations:
              summary: Input of normalize waits for over two minutes.
              runbook: docs/runbook.md#factmillstagelate
      - alertname: FactmillStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, deployment: test}
            exp_annotations:
              summary: Workers are running, and input does not move.
              runbook: docs/runbook.md#factmillstalled
