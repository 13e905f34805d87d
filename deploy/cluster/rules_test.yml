# promtool test rules deploy/cluster/rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a partition that moves is no orphan, and one that nobody takes is
    interval: 1m
    input_series:
      - { series: 'sentinel_cluster_partition_owned{job="s", instance="a", partition="0"}', values: 1 1 stale }
      - { series: 'sentinel_cluster_partition_owned{job="s", instance="b", partition="0"}', values: 0 0 0 1x9 }
      - { series: 'sentinel_cluster_partition_owned{job="s", instance="a", partition="1"}', values: 1 1 stale }
      - { series: 'sentinel_cluster_partition_owned{job="s", instance="b", partition="1"}', values: 0x12 }
      - { series: 'sentinel_cluster_inlet_owned{job="s", instance="b", inlet="0"}', values: 1x12 }
      - { series: 'sentinel_cluster_inlet_owned{job="s", instance="b", inlet="1"}', values: 0x12 }
    alert_rule_test:
      - { eval_time: 2m, alertname: SentinelPartitionOrphaned, exp_alerts: [] }
      - eval_time: 3m
        alertname: SentinelPartitionOrphaned
        exp_alerts:
          - exp_labels: { job: s, partition: "1", severity: critical }
            exp_annotations: { summary: no worker judges the entities of partition 1 }
      - eval_time: 3m
        alertname: SentinelInletOrphaned
        exp_alerts:
          - exp_labels: { job: s, inlet: "1", severity: critical }
            exp_annotations: { summary: no worker reads the topics of inlet 1 }

  - name: lag is blamed on the inlet if it is slow, and otherwise on the partition
    interval: 1m
    input_series:
      - { series: 'sentinel_cluster_partition_lag_seconds{job="s", partition="0"}', values: 1x20 }
      - { series: 'sentinel_cluster_partition_lag_seconds{job="s", partition="1"}', values: 120x20 }
      - { series: 'sentinel_cluster_inlet_lag_seconds{job="s", inlet="0"}', values: 1x9 120x10 }
    alert_rule_test:
      - eval_time: 6m
        alertname: SentinelPartitionLagging
        exp_alerts:
          - exp_labels: { job: s, partition: "1", severity: critical }
            exp_annotations: { summary: partition 1 is 2m 0s behind }
      - { eval_time: 6m, alertname: SentinelInletLagging, exp_alerts: [] }
      - { eval_time: 16m, alertname: SentinelPartitionLagging, exp_alerts: [] }
      - eval_time: 16m
        alertname: SentinelInletLagging
        exp_alerts:
          - exp_labels: { job: s, inlet: "0", severity: critical }
            exp_annotations: { summary: inlet 0 is 2m 0s behind }

  - name: a loss pages once, and for six hours
    interval: 1m
    input_series:
      - { series: 'sentinel_partition_loss_time_seconds{job="s", partition="0"}', values: 60x400 }
      - { series: 'sentinel_partition_loss_time_seconds{job="s", partition="1"}', values: 60x400 }
    alert_rule_test:
      - eval_time: 2m
        alertname: SentinelSamplesLost
        exp_alerts:
          - exp_labels: { job: s, severity: critical }
            exp_annotations:
              summary: the cluster has lost samples, most likely to RabbitMQ's retention; the workers' logs say where
      - { eval_time: 370m, alertname: SentinelSamplesLost, exp_alerts: [] }
