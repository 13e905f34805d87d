# For workers on RabbitMQ, beside the rules in deploy/rules. Each cluster needs a Prometheus job of its own.
groups:
  - name: sentinel-cluster
    rules:
      - alert: SentinelPartitionOrphaned
        expr: max by (job, partition) (sentinel_cluster_partition_owned) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: no worker judges the entities of partition {{ $labels.partition }}

      - alert: SentinelInletOrphaned
        expr: max by (job, inlet) (sentinel_cluster_inlet_owned) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: no worker reads the topics of inlet {{ $labels.inlet }}

      - alert: SentinelPartitionLagging
        # One slow inlet holds back every partition, and has its own alert.
        expr: >-
          max by (job, partition) (sentinel_cluster_partition_lag_seconds) > 60
          unless on (job) max by (job) (sentinel_cluster_inlet_lag_seconds) > 50
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: partition {{ $labels.partition }} is {{ humanizeDuration $value }} behind

      - alert: SentinelInletLagging
        # From 10 seconds on, no silence can be detected.
        expr: max by (job, inlet) (sentinel_cluster_inlet_lag_seconds) > 10
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: inlet {{ $labels.inlet }} is {{ humanizeDuration $value }} behind

      - alert: SentinelSamplesLost
        expr: time() - max by (job) (sentinel_partition_loss_time_seconds) < 6 * 3600
        labels:
          severity: critical
        annotations:
          summary: the cluster has lost samples, most likely to RabbitMQ's retention; the workers' logs say where
