# Scrapes Sentinel at its default address: prometheus --config.file deploy/prometheus.yml
global:
  # sentinel_anomaly_score_max covers at least 2.5 minutes, so any shorter interval misses no spike.
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/health.yml
  - rules/visitors.yml
  - rules/alerts.yml # leave this one out if Sentinel notifies Alertmanager itself, or each alert comes twice

# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["127.0.0.1:9093"]

# Has Sentinel watch all that this Prometheus scrapes.
# remote_write:
#   - url: http://127.0.0.1:9464/api/v1/write

scrape_configs:
  # List every daemon or worker. The rules and dashboards take any job whose name begins with "sentinel".
  - job_name: sentinel
    static_configs:
      - targets: ["127.0.0.1:9464"]
