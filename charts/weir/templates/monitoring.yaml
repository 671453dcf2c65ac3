{{- if .Values.monitoring.podMonitors }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "weir.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (include "weir.labels" $ | fromYaml) $.Values.monitoring.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "weir.selector" . | nindent 6 }}
  # A series' namespace is its resource's, and not the operator's.
  podMetricsEndpoints: [{port: http, honorLabels: true}]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "weir.name" $ }}-workers
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (include "weir.labels" $ | fromYaml) $.Values.monitoring.labels | toYaml | nindent 4 }}
spec:
  namespaceSelector: {{ ternary (dict "any" true) (dict "matchNames" .Values.watchNamespaces) (empty .Values.watchNamespaces) | toJson }}
  selector:
    matchLabels: {app.kubernetes.io/managed-by: weir}
  podMetricsEndpoints: [{port: http, honorLabels: true}]
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "weir.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (include "weir.labels" $ | fromYaml) $.Values.monitoring.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "weir.name" $ }}-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (include "weir.labels" $ | fromYaml) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  weir.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
