# The host's image, built from the Dockerfile. Required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Where the NAME.wasm files are: in the host's image, unless `image` or `volume` is set.
modules:
  # An image that has `cp`. The modules are copied out of it when a Pod starts.
  image: ""
  # Any volume source, such as {persistentVolumeClaim: {claimName: modules}}.
  volume: {}
  # Directories in that image or volume. Default: /plugins in an image, and a volume's root.
  dirs: []

# Each plugin's NAME.yaml, as a map or as text (--set-file settings.NAME=NAME.yaml).
# Running Pods load a change without a restart.
settings: {}

pluginObjects:
  # Also runs the Plugins whose PluginGrants name this group, or for the release itself no group.
  enabled: false
  # Installs and upgrades the two CRDs, which an uninstall leaves. Only one release of a cluster can.
  crds: true

rbac:
  # With false, the chart makes no role or binding, not even for the Lease.
  create: true
  # What `berth rbac -o values` prints.
  roles: []

serviceAccount:
  create: true
  # Default: the Deployment's name.
  name: ""
  annotations: {}

members:
  # Secrets whose keys are kubeconfigs, each named for its member cluster.
  secrets: []

handlers:
  enabled: false
  # A Secret with tls.crt and tls.key. Without one, callers' tokens travel unencrypted.
  tlsSecret: ""
  service:
    type: ClusterIP
    port: 8080
    annotations: {}

webhooks:
  # Serves and registers the plugins' admission and conversion webhooks.
  enabled: false
  # A Secret with tls.crt, tls.key and ca.crt, in place of the host's own CA.
  tlsSecret: ""
  # With false, that Secret needs no ca.crt, and the host leaves each caBundle to others.
  injectCABundle: true
  # Only with rbac.create false: a ClusterRole of yours. Deleting it removes the webhook configurations.
  ownerClusterRole: ""

# These can carry credentials, such as the files of `configFrom`.
env: []
extraVolumes: []
extraVolumeMounts: []

# Any volume source for compiled and pulled modules, in place of an emptyDir or cacheClaim.
# Whoever can write to it can run code as the host.
cacheVolume: {}

# Further Deployments, each with its own Lease and service account. A group takes any value of this
# file. It inherits those below this one, and the image; the others above start from their defaults.
groups: {}

replicas: 2
requireGrants: true
shutdownTimeoutSeconds: 25
maxPluginMemory: 1Gi
cacheSize: 3Gi

# Keeps compiled and pulled modules in a PersistentVolumeClaim that all replicas share.
cacheClaim:
  enabled: false
  storageClassName: ""
  accessModes: [ReadWriteMany]

registries:
  # Those that have no TLS, each as HOST:PORT.
  plainHTTP: []
  # A ConfigMap whose ca.crt has authorities to trust for registries.
  caConfigMap: ""

resources:
  requests:
    cpu: 100m
    memory: 128Mi

# Made when there is more than one replica.
podDisruptionBudget:
  enabled: true

# Gives the Lease's requests the API server's priority level for leader election.
flowSchema:
  enabled: false

# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

networkPolicy:
  enabled: false
  # The peers that may reach status and metrics, and handlers. Nobody may, if the list is empty.
  statusFrom: []
  handlersFrom: []
  # The API server's addresses, as ipBlocks. Everybody may reach webhooks, if the list is empty.
  webhooksFrom: []
  # Egress rules. If there are none, egress is not restricted.
  egress: []

# Set runAsUser and runAsGroup to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

extraArgs: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Default: spread over nodes where possible.
topologySpreadConstraints: []
