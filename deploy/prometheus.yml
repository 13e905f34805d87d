# Scrapes Sentinel at its default address: prometheus --config.file deploy/prometheus.yml
global:
  # sentinel_anomaly_score_max covers at least 2.5 minutes, so any shorter interval misses no spike.
  scrape_interval: 15s

scrape_configs:
  - job_name: sentinel
    static_configs:
      - targets: ["127.0.0.1:9464"]
