# Every public site has some crawlers and scanners, so one flagged visitor is no news. A wave of them is.
groups:
  - name: sentinel-visitors
    rules:
      - alert: SentinelUnusualVisitors
        # In 15 minutes: at least 10 flags, and three times the site's usual number.
        expr: >-
          sum by (site) (increase(sentinel_visitor_flags_total[15m])) >= 10
          unless
          sum by (site) (rate(sentinel_visitor_flags_total[15m]))
          < 3 * sum by (site) (rate(sentinel_visitor_flags_total[1d] offset 15m))
        labels:
          severity: warning
        annotations:
          summary: unusual visitors on {{ $labels.site }}
          description: '{{ printf "%.0f" $value }} were flagged in 15 minutes. Sentinel''s page gives the reasons.'
