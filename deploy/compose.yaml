# The whole chain on one machine, published on loopback only. See docs/deploy.md.
name: sentinel

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

services:
  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./compose/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data

  telegraf:
    <<: *service
    image: telegraf:1.36
    hostname: docker-host # the entity's name; Docker's own would change with every new container
    user: telegraf
    cap_drop: [ALL]
    entrypoint: [telegraf]
    environment:
      MQTT_BROKER: tcp://mosquitto:1883
    volumes:
      - ./telegraf.conf:/etc/telegraf/telegraf.conf:ro
    depends_on: [mosquitto]

  sentinel:
    <<: *service
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    cap_drop: [ALL]
    stop_grace_period: 1m # for the last checkpoint
    environment:
      SENTINEL_BROKER: mqtt://mosquitto:1883
      SENTINEL_HTTP_TOKEN: ${SENTINEL_HTTP_TOKEN:?the password of Sentinel's page; see docs/deploy.md}
      SENTINEL_NOTIFY_ALERTMANAGER: http://alertmanager:9093
      SENTINEL_NOTIFY_BASE_URL: http://127.0.0.1:9464
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - sentinel:/var/lib/sentinel
    depends_on: [mosquitto]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    cap_drop: [ALL]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    cap_drop: [ALL]
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://127.0.0.1:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.2.0
    cap_drop: [ALL]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?the password of Grafana's admin; see docs/deploy.md}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  alertmanager:
  grafana:
  mosquitto:
  prometheus:
  sentinel:
