{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "weir.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "weir.selector" . | nindent 6 }}
{{- end }}
