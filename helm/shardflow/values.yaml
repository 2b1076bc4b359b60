# The image of the operator, drivers and workers. `make images` builds it for your registry.
image:
  repository: shardflow
  tag: ""  # default: the chart's appVersion
  pullPolicy: IfNotPresent

# Used by every pod, such as [{name: my-registry}]. Each namespace that runs workflows needs Secrets of these names.
imagePullSecrets: []

# Serve only the release's namespace, with a Role instead of a ClusterRole.
singleNamespace: false

crds:
  # Install and upgrade the definitions with the release. Turn it off for all but one release in a cluster.
  install: true

credentials:
  # A Secret of yours with the keys seed, rootUser, rootPassword and lifecycleToken, instead of a generated one.
  # Needed where the chart is rendered without access to the cluster, as by Argo CD.
  existingSecret: ""

operator:
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

# Drivers, workers and the pods of container bodies.
runs:
  # Runs that have pods at once. The others queue, oldest first.
  maxActive: 32
  maxActivePerNamespace: 16
  # Of each pod, unless its Workflow says otherwise.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  # For workload identity: the ServiceAccount of this name in each namespace. Its Kubernetes token is never mounted.
  serviceAccountName: ""

# The bundled store: one MinIO server on a volume. Each namespace gets a bucket, and keys for that bucket only.
minio:
  enabled: true
  image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
  storage:
    size: 20Gi
    className: ""  # default: the cluster's
    existingClaim: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  # Who may port-forward to MinIO, as `kubectl shardflow` does, such as [{kind: Group, name: data-team}].
  # They still need their namespace's keys to read anything.
  clients: []

# The service behind LifecycleModels, triggers on new data and lineage: one pod on a volume.
lifecycle:
  enabled: true
  # URL prefixes that any namespace's handlers may post to, such as [https://hooks.example.com/data].
  webhooks: []
  # How long events are kept.
  retention: 90d
  storage:
    size: 5Gi
    className: ""  # default: the cluster's
    existingClaim: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  # Who may port-forward to it, as `kubectl shardflow` does. Default: minio.clients.
  clients: []

# With minio.enabled=false. A namespace then runs nothing until it has a Secret named shardflow-store.
externalS3:
  endpoint: ""  # default: AWS
  region: us-east-1
  # Namespaces for which the chart writes that Secret. Leave the keys out under workload identity.
  #   team-a: {url: s3://team-a-data, accessKeyId: …, secretAccessKey: …}
  namespaces: {}

networkPolicy:
  enabled: true
  # Further peers that may reach MinIO, such as a query engine that reads the tables.
  minioFrom: []
  # Further peers that may reach the life-cycle service, such as a system that publishes transitions.
  lifecycleFrom: []
  # The peers that may scrape the operator and the life-cycle service. Default: all; for the service, whose one port
  # also takes transitions, only with the ServiceMonitor.
  metricsFrom: []

monitoring:
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  dashboard:
    # A ConfigMap for Grafana's dashboard sidecar.
    enabled: true
    labels: {grafana_dashboard: "1"}
