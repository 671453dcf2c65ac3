# One flag in a program that reads only "true" as on. Helm or GitOps sets it. The API server refuses it,
# and any other value but "false", until every pod runs 1.4 or later.
apiVersion: weir.dev/v1alpha1
kind: FlagRollout
metadata:
  name: new-format
spec:
  targets:
    - {kind: Deployment, name: api}
  flags:
    - {name: new-format, env: ENABLE_NEW_FORMAT, enabled: true, minVersion: "1.4", onValue: "true"}
