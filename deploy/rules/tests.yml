# promtool test rules deploy/rules/tests.yml
rule_files: [alerts.yml, health.yml, visitors.yml]
evaluation_interval: 1m

tests:
  - name: an anomaly is one explained page across a takeover, whatever its entity is called
    interval: 1m
    input_series:
      - series: sentinel_alert_active{instance="a", partition="1", entity="w\"}\\1", kind="anomaly", severity="critical", team="web"}
        values: 1 1 stale
      - series: sentinel_alert_active{instance="b", partition="1", entity="w\"}\\1", kind="anomaly", severity="critical", team="web"}
        values: _ _ _ 1 1 1 stale
      - series: sentinel_alert_info{entity="w\"}\\1", kind="anomaly", title="Cpu is high", description="cpu is 97.5 at worst", runbook_url="https://wiki.example/cpu"}
        values: 1x9
    alert_rule_test:
      - eval_time: 2m
        alertname: SentinelAnomaly
        exp_alerts: &anomaly
          - exp_labels: { entity: 'w"}\1', kind: anomaly, severity: critical, team: web }
            exp_annotations:
              summary: Cpu is high
              description: cpu is 97.5 at worst
              runbook_url: https://wiki.example/cpu
      - { eval_time: 4m, alertname: SentinelAnomaly, exp_alerts: *anomaly }
      - { eval_time: 9m, alertname: SentinelAnomaly, exp_alerts: [] }

  - name: an incident that two workers report pages once, and its members do not
    interval: 1m
    input_series:
      - series: sentinel_alert_active{instance="a", partition="0", entity="(fleet)", kind="fleet", severity="critical"}
        values: 1x3
      - series: sentinel_alert_active{instance="b", partition="1", entity="(fleet)", kind="fleet", severity="critical"}
        values: 1x3
      - series: sentinel_alert_active{instance="a", partition="0", entity="web1", kind="silence", severity="warning"}
        values: 1x3
      - series: sentinel_alert_active{instance="b", partition="1", entity="web2", kind="anomaly", severity="warning"}
        values: 1x3
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{severity="critical", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: '{alertname="SentinelFleet"}', value: 1 }]
    alert_rule_test:
      - eval_time: 2m
        alertname: SentinelSilence
        exp_alerts:
          - exp_labels: { entity: web1, kind: silence, severity: warning }
            exp_annotations:
              summary: silence on web1
              description: Sentinel's page has the details.
              runbook_url: ""

  - name: exhaustion names what runs out first, and a taught model alerts
    interval: 1m
    input_series:
      - series: sentinel_alert_active{entity="db", kind="exhaustion", severity="critical"}
        values: 1x2
      - series: sentinel_alert_active{entity="db", kind="model", severity="warning"}
        values: 1x2
      - series: sentinel_alert_active{entity="db", kind="peer", severity="warning"}
        values: 1x2
      - series: sentinel_alert_info{entity="db", kind="exhaustion", title="Disk is running out", description="disk is 91%"}
        values: 1x2
    alert_rule_test:
      - eval_time: 1m
        alertname: SentinelExhaustion
        exp_alerts:
          - exp_labels: { entity: db, kind: exhaustion, severity: critical }
            exp_annotations:
              summary: Disk is running out
              description: disk is 91%
              runbook_url: ""
      - eval_time: 1m
        alertname: SentinelPeer
        exp_alerts:
          - exp_labels: { entity: db, kind: peer, severity: warning }
            exp_annotations: { summary: peer on db, description: Sentinel's page has the details., runbook_url: "" }
      - eval_time: 1m
        alertname: SentinelModel
        exp_alerts:
          - exp_labels: { entity: db, kind: model, severity: warning }
            exp_annotations: { summary: model on db, description: Sentinel's page has the details., runbook_url: "" }

  - name: a wave of flagged visitors warns, and a steady stream or a trickle does not
    interval: 1m
    input_series:
      - series: sentinel_visitor_flags_total{site="shop"}
        values: 0x1500 2+2x20
      - series: sentinel_visitor_flags_total{site="busy"}
        values: 0+5x1521
      - series: sentinel_visitor_flags_total{site="blog"}
        values: 0x1510 3x10
    alert_rule_test:
      - eval_time: 1520m
        alertname: SentinelUnusualVisitors
        exp_alerts:
          - exp_labels: { site: shop, severity: warning }
            exp_annotations:
              summary: unusual visitors on shop
              description: 30 were flagged in 15 minutes. Sentinel's page gives the reasons.

  - name: a healthy daemon is quiet through a restart and routine rejections
    interval: 1m
    input_series:
      - { series: 'up{job="sentinel"}', values: 1x9 0 0 1x40 }
      - { series: 'up{job="other"}', values: 0x50 }
      - { series: sentinel_mqtt_connected, values: 1x11 0 1x40 }
      - { series: sentinel_ready, values: 1x11 0 1x40 }
      - { series: sentinel_mqtt_catching_up, values: 0x12 1 1 0x40 }
      - { series: sentinel_state_healthy, values: 1x50 }
      - { series: sentinel_config_reload_successful, values: 1x50 }
      - { series: sentinel_broker_dropped_messages_total, values: 7x50 }
      - { series: 'sentinel_notification_healthy{destination="webhook"}', values: 1x20 0 0 1x30 }
      - { series: 'sentinel_notifications_dropped_total{destination="webhook"}', values: 0x50 }
      - { series: 'sentinel_rejected_total{reason="ignored"}', values: 0+9x50 }
      - { series: 'sentinel_rejected_total{reason="retained"}', values: 0+9x50 }
      - { series: 'sentinel_rejected_total{reason="skipped_value"}', values: 0+9x50 }
      - { series: 'sentinel_rejected_total{reason="malformed"}', values: 0x5 1x45 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 50m, exp_samples: [] }

  - name: each fault raises its own alert, once
    interval: 1m
    input_series:
      - { series: 'up{job="sentinel", instance="down"}', values: 0x40 }
      - { series: 'sentinel_mqtt_connected{instance="deaf", partition="0"}', values: 0x40 }
      - { series: 'sentinel_mqtt_connected{instance="deaf", partition="1"}', values: 0x40 }
      - { series: 'sentinel_ready{instance="deaf"}', values: 0x40 }
      - { series: 'sentinel_mqtt_connected{instance="stuck"}', values: 1x40 }
      - { series: 'sentinel_ready{instance="stuck"}', values: 0x40 }
      - { series: 'sentinel_broker_dropped_messages_total{instance="a"}', values: 0+5x40 }
      - { series: 'sentinel_broker_dropped_messages_total{instance="b"}', values: 0+5x40 }
      - { series: 'sentinel_mqtt_catching_up{instance="slow"}', values: 1x40 }
      - { series: 'sentinel_state_healthy{instance="full"}', values: 0x40 }
      - { series: 'sentinel_config_reload_successful{instance="typo"}', values: 0x40 }
      - { series: 'sentinel_rejected_total{instance="a", reason="malformed"}', values: 0+1x40 }
      - { series: 'sentinel_notification_healthy{instance="a", destination="webhook"}', values: 0x40 }
      - { series: 'sentinel_notifications_dropped_total{instance="a", destination="webhook"}', values: 0x9 2x30 }
    promql_expr_test:
      - expr: count by (alertname, instance, severity) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples:
          - { value: 1, labels: '{alertname="SentinelDown", instance="down", severity="critical"}' }
          - { value: 1, labels: '{alertname="SentinelDisconnected", instance="deaf", severity="critical"}' }
          - { value: 1, labels: '{alertname="SentinelStalled", instance="stuck", severity="critical"}' }
          - { value: 1, labels: '{alertname="SentinelShedding", severity="warning"}' }
          - { value: 1, labels: '{alertname="SentinelFallingBehind", instance="slow", severity="warning"}' }
          - { value: 1, labels: '{alertname="SentinelCheckpointFailing", instance="full", severity="warning"}' }
          - { value: 1, labels: '{alertname="SentinelReloadFailed", instance="typo", severity="warning"}' }
          - { value: 1, labels: '{alertname="SentinelRejectingInput", severity="warning"}' }
          - { value: 1, labels: '{alertname="SentinelNotificationsFailing", severity="critical"}' }
          - { value: 1, labels: '{alertname="SentinelNotificationsDropped", severity="critical"}' }

  - name: a job that has vanished pages
    interval: 1m
    alert_rule_test:
      - eval_time: 4m
        alertname: SentinelMissing
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Prometheus knows of no Sentinel to scrape }

  - name: a cluster is quiet through a takeover, and tells of what nobody runs, of lag and of loss
    interval: 1m
    input_series:
      - { series: 'sentinel_cluster_partition_owned{instance="a", partition="0"}', values: 1x4 0x30 }
      - { series: 'sentinel_cluster_partition_owned{instance="b", partition="0"}', values: 0x5 1x9 0x20 }
      - { series: 'sentinel_cluster_inlet_owned{instance="a", inlet="0"}', values: 1x15 0x20 }
      - { series: 'sentinel_cluster_partition_lag_seconds{instance="b", partition="1"}', values: 1x15 300x20 }
      - { series: 'sentinel_partition_loss_time_seconds{instance="b", partition="1"}', values: -9000x15 960x20 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing", alertname!~".*Missing"}[1h])', eval_time: 15m, exp_samples: [] }
    alert_rule_test:
      - eval_time: 30m
        alertname: SentinelUnowned
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: no worker runs 2 of Sentinel's partitions and inlets }
      - eval_time: 30m
        alertname: SentinelLagging
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: Sentinel's workers are 5m 0s behind }
      - eval_time: 30m
        alertname: SentinelLostMessages
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: a partition of Sentinel has missed messages; its worker's log says why }
