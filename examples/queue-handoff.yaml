# Consumers point their Redis client at the Service jobs-handoff, and producers keep pushing to Redis:
#
#   RPUSH jobs:high resize-42         # to Redis
#   BLPOP jobs:high jobs:low 0        # to the gateway
#   ACK jobs:high resize-42           # on that same connection
#
# It uses the Secret redis that cohort-sync.yaml describes, and:
#
#   kubectl create secret generic jobs-gateway --from-literal password=PASSWORD
apiVersion: weir.dev/v1alpha1
kind: QueueHandoff
metadata:
  name: jobs
spec:
  redis:
    urlSecretRef: {name: redis, key: url}
  queues: [jobs:high, jobs:low]
  ack: Explicit
  listen:
    port: 6380
    passwordSecretRef: {name: jobs-gateway, key: password}
