# Loads a file into the Redis on this machine, with no Kubernetes. From this folder:
#
#   weir run -f cohort-sync.yaml --once
#   redis-cli SMEMBERS testers:member:ada
apiVersion: weir.dev/v1alpha1
kind: CohortSync
metadata:
  name: testers
spec:
  redis:
    url: redis://127.0.0.1:6379
  interval: 10s
  cohorts:
    - id: beta
      file: {path: ./members.txt, format: Lines}
