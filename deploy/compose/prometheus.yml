global:
  scrape_interval: 15s
  evaluation_interval: 15s

# Not rules/alerts.yml: here Sentinel notifies Alertmanager itself, with its explanation and a link.
rule_files:
  - rules/health.yml
  - rules/visitors.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: sentinel
    static_configs:
      - targets: ["sentinel:9464"]
