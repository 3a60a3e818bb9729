global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# The dashboards and the alerts look for jobs whose names start with `factmill`.
# They tell deployments apart by the label `deployment`, so give all the jobs of one deployment the same value.
scrape_configs:
  - job_name: factmill-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464, refresh_interval: 10s}
    relabel_configs: &deployment
      - {target_label: deployment, replacement: factmill}
  - job_name: factmill-node
    dns_sd_configs:
      - {names: [node], type: A, port: 9464, refresh_interval: 10s}
    relabel_configs: *deployment
  - job_name: factmill-sink
    dns_sd_configs:
      - {names: [sink], type: A, port: 9464, refresh_interval: 10s}
    relabel_configs: *deployment
