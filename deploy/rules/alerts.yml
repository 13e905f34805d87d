# Sentinel's own alerts, with its severity: only "critical" should page.
# Each is one alert for an entity, whichever daemon, worker or partition reports it.
# keep_firing_for (Prometheus 2.42 or later) bridges a restart or a takeover, which would otherwise page again.
groups:
  - name: sentinel-alerts
    rules:
      - alert: SentinelAnomaly
        expr: max by (entity, kind, severity) (sentinel_alert_active{kind="anomaly", historical=""})
        keep_firing_for: 2m
        annotations:
          summary: anomaly on {{ $labels.entity }}
          # %q keeps a name from the wire text. Only a page is worth these queries at every evaluation.
          description: >-
            {{ if eq $labels.severity "critical" -}}
            {{ range printf "sort(min by (series) (sentinel_alert_blame_rank{entity=%q, kind='anomaly'}) <= 3)" $labels.entity | query -}}
            {{ $of := printf "{entity=%q, series=%q}" $labels.entity .Labels.series -}}
            {{ .Labels.series }}
            {{- range printf "max(sentinel_series_value%s)" $of | query }} is {{ printf "%.4g" .Value }}{{ end -}}
            {{ range printf "max(sentinel_series_expected%s)" $of | query }}, expected {{ printf "%.4g" .Value }}{{ end }}.
            {{ end }}{{ end }}Sentinel's page has the charts.

      - alert: SentinelSilence
        expr: max by (entity, kind, severity) (sentinel_alert_active{kind="silence"})
        keep_firing_for: 2m
        annotations:
          summary: silence on {{ $labels.entity }}
          description: It has stopped reporting. If it is retired, `sentinel forget` it.

      - alert: SentinelExhaustion
        expr: max by (entity, kind, severity) (sentinel_alert_active{kind="exhaustion", historical=""})
        keep_firing_for: 2m
        annotations:
          summary: exhaustion on {{ $labels.entity }}
          description: >-
            {{ range printf "bottomk(1, min by (series) (sentinel_series_time_until_full_seconds{entity=%q}))" $labels.entity | query -}}
            {{ .Labels.series }} runs out in {{ humanizeDuration .Value }}.
            {{ end }}Sentinel's page has the charts.

      # Its members stay warnings, so the incident pages once.
      - alert: SentinelFleet
        expr: max by (entity, kind, severity) (sentinel_alert_active{kind="fleet", historical=""})
        keep_firing_for: 2m
        annotations:
          summary: alerts on many entities at once
          description: Look for a cause that they share. Sentinel's page lists them.

      - alert: SentinelPeer
        expr: max by (entity, kind, severity) (sentinel_alert_active{kind="peer", historical=""})
        keep_firing_for: 2m
        annotations:
          summary: "{{ $labels.entity }} is unlike its peers"
          description: Sentinel's page gives its value beside its group's.

      - alert: SentinelModel
        expr: max by (entity, kind, severity) (sentinel_alert_active{kind="model", historical=""})
        keep_firing_for: 2m
        annotations:
          summary: a taught model alerts on {{ $labels.entity }}
          description: Sentinel's page has its answer.
