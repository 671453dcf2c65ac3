# YugabyteDB's CDC flags, through its Helm chart. This has not been run against YugabyteDB.
#
# The chart starts the server from a shell script, where an argument does nothing, and passes flags in a
# file. It runs envsubst on that file, so put variables there, and let Weir gate those:
#
#   gflags:
#     tserver:
#       cdc_write_post_apply_metadata: "${CDC_WRITE}"
#       cdc_immediate_transaction_cleanup: "${CDC_CLEANUP}"
#   tserver:
#     extraEnv:
#       - {name: CDC_WRITE, value: "false"}
#       - {name: CDC_CLEANUP, value: "false"}
#
# Keep both set: newer releases have cleanup on by default. Change each to "true" with helm upgrade once
# status permits it.
apiVersion: weir.dev/v1alpha1
kind: FlagRollout
metadata:
  name: cdc-cleanup
spec:
  targets:
    - kind: StatefulSet
      name: yb-tserver
      container: yb-tserver
      probe: {port: 9000, path: /api/v1/varz}
  flags:
    - name: write-metadata
      env: CDC_WRITE
      probeKey: cdc_write_post_apply_metadata
      enabled: true
      minVersion: "2.23"
      irreversible: true
      soak: 10m
    - name: immediate-cleanup
      env: CDC_CLEANUP
      probeKey: cdc_immediate_transaction_cleanup
      enabled: true
      requires: [write-metadata]
