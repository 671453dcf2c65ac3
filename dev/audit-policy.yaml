# Records every write by a client, so that a test can count them.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    users: ["system:apiserver"]
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
