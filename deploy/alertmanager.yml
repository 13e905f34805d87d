# Pages for what is critical, and once for an incident. Nobody is told until the receivers below are filled in.
route:
  receiver: chat
  group_by: [alertname, entity, alert_id] # so that a second incident is a page of its own
  group_wait: 30s
  repeat_interval: 12h
  routes:
    # SentinelDisconnected in rules/health.yml pages for the same fault. Without those rules, delete this route.
    - matchers: ['alertname="SentinelBroker"']
      receiver: chat
    # Alerts carry their entity's labels, and an incident comes once for each team that has a host in it.
    # - matchers: ['severity="critical"', 'team="db"']
    #   receiver: db-pager
    - matchers: ['severity="critical"']
      receiver: pager
      repeat_interval: 4h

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
