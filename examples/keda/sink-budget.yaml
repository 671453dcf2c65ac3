# Scales the workers of ../sink-budget.yaml on demand. Leave spec.workers.replicas unset there.
# This has not been run against KEDA.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: warehouse
spec:
  secretTargetRef:
    - {parameter: connection, name: app-db, key: uri}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: warehouse
spec:
  scaleTargetRef: {name: warehouse-sinkbudget}
  # One worker stays, to keep limits and status current.
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    - type: postgresql
      authenticationRef: {name: warehouse}
      metadata:
        query: select weir.demand('warehouse')
        # deliver.concurrency
        targetQueryValue: "16"
