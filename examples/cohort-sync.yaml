# Keeps two cohorts in Redis, one from an HTTP export and one from a query. Applications read them with
#
#   SISMEMBER audiences:cohort:premium user-90
#   SMEMBERS audiences:member:user-90
#
# The addresses come from three Secrets. `dev/demo` creates them; on your own cluster:
#
#   kubectl create secret generic redis --from-literal url=redis://redis:6379
#   kubectl create secret generic exports --from-literal premium=https://exports.example.com/premium.csv
#   kubectl create secret generic app-db --from-literal uri=postgres://USER:PASSWORD@db/app
apiVersion: weir.dev/v1alpha1
kind: CohortSync
metadata:
  name: audiences
spec:
  redis:
    urlSecretRef: {name: redis, key: url}
  interval: 10s
  cohorts:
    - id: premium
      http:
        urlSecretRef: {name: exports, key: premium}
        format: CSV
        column: user_id
    - id: churn-risk
      postgres:
        urlSecretRef: {name: app-db, key: uri}
        query: select id from users where risk > 0.8
