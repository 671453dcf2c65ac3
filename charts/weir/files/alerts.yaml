# docs/operations.md says what to do about each.
groups:
  - name: weir
    rules:
      - alert: WeirUnsafe
        expr: "weir_resource_condition{type=\"Safe\"} == 0"
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is not Safe"
      - alert: WeirStalled
        expr: "weir_resource_condition{type=\"Stalled\"} == 1"
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is Stalled"
      - alert: WeirNotReady
        expr: "weir_resource_condition{type=\"Ready\"} != 1 unless on (kind, namespace, name) weir_resource_condition{type=~\"Stalled|Suspended\"} == 1"
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has not been Ready for two hours"
      - alert: WeirOrderNotEnforced
        expr: "weir_resource_condition{type=\"Enforced\"} == 0"
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Admission does not enforce FlagRollout {{ $labels.namespace }}/{{ $labels.name }}"
      - alert: WeirOperatorAbsent
        expr: "absent(weir_resource_condition)"
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No Weir operator reports any resource"
      - alert: WeirCohortStale
        expr: "time() - max by (namespace, name, cohort) (weir_cohort_synced_timestamp_seconds) > 3 * max by (namespace, name, cohort) (weir_cohort_interval_seconds) + 1800"
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Cohort {{ $labels.cohort }} of {{ $labels.namespace }}/{{ $labels.name }} has missed three refreshes"
      - alert: WeirRowsWaiting
        expr: "max by (namespace, name) (weir_flush_oldest_row_age_seconds) > 600"
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Rows of BufferFlush {{ $labels.namespace }}/{{ $labels.name }} have waited over ten minutes"
      - alert: WeirJobsNotMoving
        expr: "max by (namespace, name) (weir_budget_demand) > 0 and sum by (namespace, name) (rate(weir_budget_deliveries_total{outcome=\"done\"}[15m])) == 0 and max by (namespace, name) (weir_budget_deliveries_total) > 0"
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "SinkBudget {{ $labels.namespace }}/{{ $labels.name }} has work, and has finished none for half an hour"
      - alert: WeirFeedLagging
        expr: "max by (namespace, name) (weir_budget_feed_lag_seconds) > 14400"
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A consumer of SinkBudget {{ $labels.namespace }}/{{ $labels.name }} is four hours behind"
      - alert: WeirQueueNotDraining
        expr: "max by (namespace, name, queue) (min_over_time(weir_handoff_queue_depth[30m])) > 0 and sum by (namespace, name, queue) (increase(weir_handoff_takes_total[30m])) == 0"
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Nothing has been taken from {{ $labels.queue }} of {{ $labels.namespace }}/{{ $labels.name }}, which has elements"
      - alert: WeirBufferFlushDeadLetters
        expr: "max by (namespace, name) (delta(weir_flush_dead_letters[1h])) > 0"
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "BufferFlush {{ $labels.namespace }}/{{ $labels.name }} has new dead letters"
      - alert: WeirSinkBudgetDeadLetters
        expr: "max by (namespace, name) (delta(weir_budget_dead_letters[1h])) > 0"
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "SinkBudget {{ $labels.namespace }}/{{ $labels.name }} has new dead letters"
      - alert: WeirQueueHandoffDeadLetters
        expr: "max by (namespace, name) (delta(weir_handoff_dead_letters[1h])) > 0"
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "QueueHandoff {{ $labels.namespace }}/{{ $labels.name }} has new dead letters"
