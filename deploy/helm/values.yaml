# See docs/deploying.md. example-values.yaml is a whole installation.

image:
  repository: tidegate # where you pushed the image of deploy/Dockerfile
  tag: "" # the chart's appVersion
  digest: "" # beats the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

# tidegate.toml, written as YAML. It needs datahub.url, temporal.address and store.url.
# It goes into a ConfigMap, so it must hold no secret. Changing it restarts the pods.
config: {}

# Keys of Secrets that already exist, each as `NAME: {secret: SECRET, key: KEY}`.
secrets:
  # At /run/tidegate/NAME, for token_file and the like. A new value needs no restart.
  # The one named store-password is PostgreSQL's password.
  files: {}
  # As the variable NAME, for what has no file key. A new value needs a restart.
  env: {}

# Variables for every pod that are no secret, such as HTTPS_PROXY.
env: {}

# Each of the four components below also takes:
#   secrets: the names of the secrets above that it gets (without the key, all of them)
#   env, podLabels, podAnnotations, nodeSelector, tolerations, affinity, priorityClassName,
#   topologySpreadConstraints (by default, over nodes where possible), volumes, volumeMounts,
#   serviceAccountName (an existing one, in place of the chart's)
worker:
  replicas: 2
  drainSeconds: 60 # how long activities may go on after SIGTERM
  scratchSize: 4Gi # the limit of /tmp, and of the git cache
  maxUnavailable: 1 # the disruption budget
  # An existing claim for the data folder. Only a SQLite store needs one, and allows one pod.
  dataClaim: ""
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 2Gi }

# Workers that patch, and run the repositories' own commands, on a task queue of their own.
repositoryWorker:
  enabled: false
  # Those commands can read whatever this pod can, so it gets only the secrets that are listed:
  # those of Temporal, encryption, the store, DataHub, the forges and the warehouse.
  secrets: []
  replicas: 2
  drainSeconds: 300
  scratchSize: 8Gi
  maxUnavailable: 1
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 4Gi }

# The API, the webhooks and the review page.
service:
  enabled: true
  replicas: 2
  scratchSize: 1Gi
  maxUnavailable: 1
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }

# One pod that starts runs from DataHub's change log.
watch:
  enabled: false
  scratchSize: 1Gi
  resources:
    requests: { cpu: 50m, memory: 256Mi }
    limits: { memory: 512Mi }

ingress:
  enabled: false
  className: ""
  host: "" # config.service.url becomes https://HOST unless you set it
  tlsSecret: "" # leave it empty only if the controller has a certificate of its own
  annotations: {}

serviceAccount:
  annotations: {}

# On OpenShift, set the three numbers to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: { type: RuntimeDefault }

monitoring:
  # These two need the Prometheus Operator. Give them the labels that it selects by.
  podMonitor: { enabled: false, interval: 30s, labels: {} }
  rules: { enabled: false, labels: {} }
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: { grafana_dashboard: "1" }
