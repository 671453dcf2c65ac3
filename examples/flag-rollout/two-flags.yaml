# Weir turns on WRITE_METADATA, waits until every pod has had it for five seconds, and then turns on CLEAN_UP.
#
#   kubectl apply -f two-flags.yaml
#   weir status flagrollout/cleanup-order --watch
#   kubectl set env deployment/store WRITE_METADATA=false     # refused
#   kubectl set image deployment/store store=busybox:1.35     # refused
#
# Set both flags to enabled: false, and they go off in reverse.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
spec:
  replicas: 2
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: store
          image: busybox:1.37
          command: [sh, -c, 'echo "metadata=$WRITE_METADATA cleanup=$CLEAN_UP"; exec sleep 86400']
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: weir.dev/v1alpha1
kind: FlagRollout
metadata:
  name: cleanup-order
spec:
  mode: Manage
  targets:
    - {kind: Deployment, name: store}
  flags:
    - name: write-metadata
      env: WRITE_METADATA
      enabled: true
      minVersion: "1.36"
      irreversible: true
      soak: 5s
    - name: clean-up
      env: CLEAN_UP
      enabled: true
      requires: [write-metadata]
