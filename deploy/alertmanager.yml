# Pages for what is critical, and once for an incident. Nobody is told until the receivers below are filled in.
route:
  receiver: chat
  group_by: [alertname, entity, alert_id]
  group_wait: 30s
  repeat_interval: 12h
  routes:
    # SentinelDisconnected in rules/health.yml pages for the same fault. Without those rules, delete this route.
    - matchers: ['alertname="SentinelBroker"']
      receiver: chat
    - matchers: ['severity="critical"']
      receiver: pager
      repeat_interval: 4h
      routes:
        # News for a page comes as another alert with its page_id. It updates that page, even if the first is silenced.
        - matchers: ['page_id!=""']
          group_by: [page_id]
          group_interval: 30s
          # Alerts carry their entity's labels, and an incident comes once for each team that has a host in it.
          # routes:
          #   - matchers: ['team="db"']
          #     receiver: db-pager

inhibit_rules:
  - source_matchers: ['kind="fleet"']
    target_matchers: ['kind=~"anomaly|silence|exhaustion|model"', 'severity="warning"']
  - source_matchers: ['severity="critical"', 'entity!=""']
    target_matchers: ['severity="warning"']
    equal: [entity, kind]

receivers:
  - name: pager
    # pagerduty_configs:
    #   - routing_key_file: /etc/alertmanager/pagerduty-key
  - name: chat
    # slack_configs:
    #   - api_url_file: /etc/alertmanager/slack-url
    #     send_resolved: true
