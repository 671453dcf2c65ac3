{{- /* They limit what comes in. Where workers may go depends on each resource's stores. */ -}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "weir.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "weir.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: http}], from: {{ toJson .Values.networkPolicy.metricsFrom }}}
{{- range concat .Values.watchNamespaces .Values.networkPolicy.workerNamespaces | uniq }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "weir.name" $ }}-workers
  namespace: {{ quote . }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
spec:
  # Gateways are left out: who may reach one is for its namespace to say.
  podSelector:
    matchLabels: {app.kubernetes.io/managed-by: weir}
    matchExpressions: [{key: weir.dev/kind, operator: NotIn, values: [queuehandoff]}]
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: http}], from: {{ toJson $.Values.networkPolicy.metricsFrom }}}
{{- end }}
{{- end }}
