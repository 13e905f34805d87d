# Three RabbitMQ nodes and three workers. kustomization.yaml adds RabbitMQ's files.
apiVersion: v1
kind: Service
metadata: { name: rabbitmq } # gives each node its name
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: rabbitmq }
  ports:
    - { name: amqp, port: 5672 }
    - { name: stream, port: 5552 }
---
apiVersion: v1
kind: Service
metadata: { name: mqtt } # the publishers' one address, which fails over between the nodes
spec:
  selector: { app: rabbitmq }
  ports:
    - { name: mqtt, port: 1883 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: rabbitmq }
spec:
  serviceName: rabbitmq
  replicas: 3
  podManagementPolicy: Parallel # after a full stop, no node can start without a majority
  selector:
    matchLabels: { app: rabbitmq }
  template:
    metadata:
      labels: { app: rabbitmq }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: rabbitmq }
      containers:
        - name: rabbitmq
          image: rabbitmq:4.2
          command: [sh, /etc/sentinel/start-rabbitmq.sh]
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: RABBITMQ_NODENAME, value: rabbit@$(POD).rabbitmq.sentinel.svc.cluster.local }
            - { name: RABBITMQ_USE_LONGNAME, value: "true" }
            - { name: RABBITMQ_ADVANCED_CONFIG_FILE, value: /etc/sentinel/advanced.config }
            - { name: RABBITMQ_ENABLED_PLUGINS_FILE, value: /etc/sentinel/enabled_plugins }
            - { name: MEMORY_LIMIT, valueFrom: { resourceFieldRef: { resource: limits.memory } } } # for memory.conf
            - { name: DEFINITIONS, value: /tmp/definitions.json }
            - { name: ERLANG_COOKIE, valueFrom: { secretKeyRef: { name: sentinel, key: ERLANG_COOKIE } } }
            - { name: WORKER_PASSWORD, valueFrom: { secretKeyRef: { name: sentinel, key: WORKER_PASSWORD } } }
            - { name: PUBLISHER_PASSWORD, valueFrom: { secretKeyRef: { name: sentinel, key: PUBLISHER_PASSWORD } } }
          ports:
            - { name: mqtt, containerPort: 1883 }
            - { name: amqp, containerPort: 5672 }
            - { name: stream, containerPort: 5552 }
          readinessProbe:
            tcpSocket: { port: mqtt }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/rabbitmq }
            - { name: files, mountPath: /etc/sentinel }
            - { name: files, mountPath: /etc/rabbitmq/conf.d/20-sentinel.conf, subPath: rabbitmq.conf }
            - { name: files, mountPath: /etc/rabbitmq/conf.d/30-nodes.conf, subPath: nodes.conf }
            - { name: files, mountPath: /etc/rabbitmq/conf.d/40-memory.conf, subPath: memory.conf }
      volumes:
        - { name: files, configMap: { name: rabbitmq } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 40Gi } # 16 streams of 1 GiB, and two checkpoints of each partition
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: rabbitmq }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: rabbitmq }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: rabbitmq } # MQTT for everyone, the workers' ports for them, and the rest for the nodes
spec:
  podSelector:
    matchLabels: { app: rabbitmq }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 1883 }]
    - from: [{ podSelector: { matchLabels: { app: sentinel } } }]
      ports: [{ port: 5672 }, { port: 5552 }]
    - from: [{ podSelector: { matchLabels: { app: rabbitmq } } }]
---
apiVersion: v1
kind: Service
metadata: { name: sentinel } # the page and the API. Prometheus must scrape each pod instead.
spec:
  selector: { app: sentinel }
  ports:
    - { name: http, port: 9464 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: sentinel }
spec:
  replicas: 3
  selector:
    matchLabels: { app: sentinel }
  template:
    metadata:
      labels: { app: sentinel }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: sentinel }
      containers:
        - name: sentinel
          image: sentinel
          env:
            - { name: SENTINEL_CLUSTER, value: "amqp://rabbitmq-0.rabbitmq,rabbitmq-1.rabbitmq,rabbitmq-2.rabbitmq" }
            - { name: SENTINEL_CLUSTER_USERNAME, value: sentinel }
            - { name: SENTINEL_CLUSTER_PASSWORD_FILE, value: /run/secrets/sentinel/WORKER_PASSWORD }
            - { name: SENTINEL_HTTP_TOKEN_FILE, value: /run/secrets/sentinel/SENTINEL_HTTP_TOKEN }
          ports:
            - { name: http, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 10
          resources:
            requests: { cpu: "1", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /run/secrets/sentinel, readOnly: true }
      volumes:
        - name: secrets
          secret:
            secretName: sentinel
            defaultMode: 288 # 0440
            items:
              - { key: WORKER_PASSWORD, path: WORKER_PASSWORD }
              - { key: SENTINEL_HTTP_TOKEN, path: SENTINEL_HTTP_TOKEN }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: sentinel }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: sentinel }
