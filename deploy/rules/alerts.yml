# Sentinel's own alerts, with its severity: only "critical" should page. They carry the entity's labels, such as `team`.
# Each is one alert for an entity, whichever daemon, worker or partition reports it. If your scrape adds other labels
# that differ between workers, list them under `without` too.
# keep_firing_for (Prometheus 2.42 or later) bridges a restart or a takeover, which would otherwise page again.
groups:
  - name: sentinel-alerts
    rules:
      - alert: SentinelAnomaly
        expr: max without (instance, job, pod, node, partition) (sentinel_alert_active{kind="anomaly", historical=""})
        keep_firing_for: 2m
        # %q keeps a name from the wire text. A member of an incident has no words of its own here.
        annotations: &words
          summary: >-
            {{ with printf "sentinel_alert_info{entity=%q, kind=%q, alert_id=%q}" $labels.entity $labels.kind $labels.alert_id | query -}}
            {{ . | first | label "title" }}{{ else }}{{ $labels.kind }} on {{ $labels.entity }}{{ end }}
          description: >-
            {{ with printf "sentinel_alert_info{entity=%q, kind=%q, alert_id=%q}" $labels.entity $labels.kind $labels.alert_id | query -}}
            {{ . | first | label "description" }}{{ else }}Sentinel's page has the details.{{ end }}
          runbook_url: >-
            {{ with printf "sentinel_alert_info{entity=%q, kind=%q, alert_id=%q}" $labels.entity $labels.kind $labels.alert_id | query -}}
            {{ . | first | label "runbook_url" }}{{ end }}

      - alert: SentinelSilence
        expr: max without (instance, job, pod, node, partition) (sentinel_alert_active{kind="silence"})
        keep_firing_for: 2m
        annotations: *words

      - alert: SentinelExhaustion
        expr: max without (instance, job, pod, node, partition) (sentinel_alert_active{kind="exhaustion", historical=""})
        keep_firing_for: 2m
        annotations: *words

      - alert: SentinelPeer
        expr: max without (instance, job, pod, node, partition) (sentinel_alert_active{kind="peer", historical=""})
        keep_firing_for: 2m
        annotations: *words

      # Its members stay warnings, so the incident pages once for each team.
      - alert: SentinelFleet
        expr: max without (instance, job, pod, node, partition) (sentinel_alert_active{kind="fleet", historical=""})
        keep_firing_for: 2m
        annotations: *words

      - alert: SentinelModel
        expr: max without (instance, job, pod, node, partition) (sentinel_alert_active{kind="model", historical=""})
        keep_firing_for: 2m
        annotations: *words
