# kubectl apply --kustomize deploy/cluster, once the secret exists. See docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sentinel
resources: [kubernetes.yaml]
images:
  - name: sentinel # built from deploy/Dockerfile; add newName and newTag for your registry
configMapGenerator:
  - name: rabbitmq
    files: [rabbitmq.conf, memory.conf, advanced.config, enabled_plugins, definitions.json, start-rabbitmq.sh]
    literals:
      - |
        nodes.conf=cluster_formation.peer_discovery_backend = classic_config
        cluster_formation.target_cluster_size_hint = 3
        cluster_formation.classic_config.nodes.1 = rabbit@rabbitmq-0.rabbitmq.sentinel.svc.cluster.local
        cluster_formation.classic_config.nodes.2 = rabbit@rabbitmq-1.rabbitmq.sentinel.svc.cluster.local
        cluster_formation.classic_config.nodes.3 = rabbit@rabbitmq-2.rabbitmq.sentinel.svc.cluster.local
