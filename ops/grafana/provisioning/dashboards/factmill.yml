apiVersion: 1
providers:
  - name: factmill
    folder: factmill
    type: file
    options: {path: /etc/grafana/dashboards}
