# Three RabbitMQ nodes and two workers on one machine, published on loopback only. See docs/cluster.md.
name: sentinel-cluster

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]

x-rabbitmq: &rabbitmq
  <<: *service
  image: rabbitmq:4.2
  user: rabbitmq
  entrypoint: [sh, /etc/sentinel/start-rabbitmq.sh]
  environment:
    DEFINITIONS: /tmp/definitions.json
    RABBITMQ_ADVANCED_CONFIG_FILE: /etc/sentinel/advanced.config
    RABBITMQ_ENABLED_PLUGINS_FILE: /etc/sentinel/enabled_plugins
    ERLANG_COOKIE: ${ERLANG_COOKIE:?the secret that the nodes share; see docs/cluster.md}
    WORKER_PASSWORD: ${WORKER_PASSWORD:?the workers' password; see docs/cluster.md}
    PUBLISHER_PASSWORD: ${PUBLISHER_PASSWORD:?the publishers' password; see docs/cluster.md}
  configs:
    - { source: rabbitmq, target: /etc/rabbitmq/conf.d/20-sentinel.conf }
    - { source: nodes, target: /etc/rabbitmq/conf.d/30-nodes.conf }
    - { source: advanced, target: /etc/sentinel/advanced.config }
    - { source: plugins, target: /etc/sentinel/enabled_plugins }
    - { source: definitions, target: /etc/sentinel/definitions.json }
    - { source: start, target: /etc/sentinel/start-rabbitmq.sh }
  healthcheck:
    # A stream gets its replicas when it is made, so the workers wait for all three nodes.
    test: [CMD, rabbitmqctl, await_online_nodes, "3", --timeout, "5"]
    interval: 20s
    start_period: 2m

x-worker: &worker
  <<: *service
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  stop_grace_period: 30s # for the last checkpoints
  environment:
    SENTINEL_CLUSTER: amqp://rabbit1,rabbit2,rabbit3
    SENTINEL_CLUSTER_USERNAME: sentinel
    SENTINEL_CLUSTER_PASSWORD: ${WORKER_PASSWORD}
    SENTINEL_HTTP_TOKEN: ${SENTINEL_HTTP_TOKEN:?the password of Sentinel's page; see docs/cluster.md}
  depends_on:
    rabbit1: { condition: service_healthy }
    rabbit2: { condition: service_healthy }
    rabbit3: { condition: service_healthy }

services:
  rabbit1:
    <<: *rabbitmq
    hostname: rabbit1
    ports: ["127.0.0.1:1883:1883"]
    volumes: ["rabbit1:/var/lib/rabbitmq"]
  rabbit2:
    <<: *rabbitmq
    hostname: rabbit2
    ports: ["127.0.0.1:1884:1883"]
    volumes: ["rabbit2:/var/lib/rabbitmq"]
  rabbit3:
    <<: *rabbitmq
    hostname: rabbit3
    ports: ["127.0.0.1:1885:1883"]
    volumes: ["rabbit3:/var/lib/rabbitmq"]
  worker1:
    <<: *worker
    ports: ["127.0.0.1:9464:9464"]
  worker2:
    <<: *worker
    ports: ["127.0.0.1:9465:9464"]

configs:
  rabbitmq: { file: ./rabbitmq.conf }
  advanced: { file: ./advanced.config }
  plugins: { file: ./enabled_plugins }
  definitions: { file: ./definitions.json }
  start: { file: ./start-rabbitmq.sh }
  nodes:
    content: |
      cluster_formation.target_cluster_size_hint = 3
      cluster_formation.peer_discovery_backend = classic_config
      cluster_formation.classic_config.nodes.1 = rabbit@rabbit1
      cluster_formation.classic_config.nodes.2 = rabbit@rabbit2
      cluster_formation.classic_config.nodes.3 = rabbit@rabbit3

volumes:
  rabbit1:
  rabbit2:
  rabbit3:
