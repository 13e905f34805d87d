# Sentinel itself. What leaves it blind, or unable to tell anyone, pages.
groups:
  - name: sentinel-health
    rules:
      - alert: SentinelDown
        expr: up{job=~"sentinel.*"} == 0
        for: 3m # a first start compiles the models
        labels:
          severity: critical
        annotations:
          summary: Sentinel at {{ $labels.instance }} does not answer

      - alert: SentinelMissing
        expr: absent(up{job=~"sentinel.*"})
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: Prometheus knows of no Sentinel to scrape

      - alert: SentinelDisconnected
        expr: min by (job, instance) (sentinel_mqtt_connected) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Sentinel at {{ $labels.instance }} has lost its broker; /readyz says why

      - alert: SentinelStalled
        expr: min by (job, instance) (sentinel_ready) == 0 unless min by (job, instance) (sentinel_mqtt_connected) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Sentinel at {{ $labels.instance }} is connected but not judging; /readyz says why

      - alert: SentinelShedding
        # Daemons on one broker all report the same count.
        expr: max by (job) (increase(sentinel_broker_dropped_messages_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: the broker is dropping messages, for Sentinel or another client that is slow or away

      - alert: SentinelFallingBehind
        expr: max by (job, instance) (sentinel_mqtt_catching_up) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Sentinel at {{ $labels.instance }} is still reading what the broker queued

      - alert: SentinelCheckpointFailing
        expr: min by (job, instance) (sentinel_state_healthy) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Sentinel at {{ $labels.instance }} cannot write its state, so a restart would lose what it learns

      - alert: SentinelRejectingInput
        # The reasons left out are routine on a healthy broker.
        expr: >-
          sum by (job, reason) (rate(sentinel_rejected_total{reason!~"ignored|retained|skipped_value|duplicate"}[5m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Sentinel keeps rejecting input as {{ $labels.reason }}; its log names the topic

      - alert: SentinelReloadFailed
        expr: min by (job, instance) (sentinel_config_reload_successful) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Sentinel at {{ $labels.instance }} refused its new settings, and would not start with them

      - alert: SentinelNotificationsFailing
        expr: min by (job, destination) (sentinel_notification_healthy) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Sentinel cannot notify {{ $labels.destination }}; its log says why

      - alert: SentinelNotificationsDropped
        expr: sum by (job, destination) (increase(sentinel_notifications_dropped_total[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: Sentinel gave up on notifications for {{ $labels.destination }}

  # For workers on RabbitMQ; a single daemon has none of these metrics. Give each cluster a job of its own.
  - name: sentinel-cluster
    rules:
      - alert: SentinelUnowned
        expr: >-
          count by (job) (
            max by (job, partition) (sentinel_cluster_partition_owned) == 0
            or max by (job, inlet) (sentinel_cluster_inlet_owned) == 0
          )
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: no worker runs {{ $value }} of Sentinel's partitions and inlets

      - alert: SentinelLagging
        expr: >-
          max by (job) (sentinel_cluster_partition_lag_seconds) > 120
          or max by (job) (sentinel_cluster_inlet_lag_seconds) > 120
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Sentinel's workers are {{ humanizeDuration $value }} behind

      - alert: SentinelLostMessages
        # By the time of the loss, since a counter that moves between workers shows no increase.
        expr: time() - max by (job) (sentinel_partition_loss_time_seconds) < 3600
        labels:
          severity: warning
        annotations:
          summary: a partition of Sentinel has missed messages; its worker's log says why
