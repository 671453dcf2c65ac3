image:
  # Required. No image is published: build one from the Dockerfile, and push it to your registry.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Workers run in their resource's namespace, so it needs these Secrets too.
  pullSecrets: []

workers:
  # A whole image reference. Defaults to the operator's image.
  image: ""

# The only namespaces to watch. The operator then gets a Role in each, and no ClusterRole.
watchNamespaces: []

monitoring:
  # PodMonitors and a PrometheusRule, which need the Prometheus operator's CRDs.
  podMonitors: false
  alerts: false
  # The labels that your Prometheus selects those by.
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard: false

networkPolicy:
  # Lets nothing but scrapes reach the operator, and the workers in watchNamespaces and workerNamespaces.
  # QueueHandoff's gateways are not covered: write a policy for their clients in their namespace.
  enabled: false
  workerNamespaces: []
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

crds:
  # Turn off if you apply `weir crds` yourself. Uninstalling never removes the CRDs.
  install: true

rbac:
  # Adds Weir's kinds to the built-in view, edit and admin roles. Whoever may create one of them can
  # have a worker use any Secret in that namespace, which edit and admin can already read.
  aggregate: true

admission:
  # The policies that refuse out-of-order changes to a FlagRollout's targets, and that check its author.
  # Without them Guard only reports, and Manage sets nothing.
  enabled: true

log:
  # text or json
  format: json
  level: info

# The rest applies to the operator's pod. Each resource configures its own workers.
# One leads, and the others stand by.
replicas: 2
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
