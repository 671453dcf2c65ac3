{{- if .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "weir.name" . }}-view
  labels:
    {{- include "weir.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [weir.dev]
    resources: {{ append (include "weir.kinds" . | fromYamlArray) "workerreports" | toJson }}
    verbs: [get, list, watch]
---
# Kubernetes folds view into edit, and edit into admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "weir.name" . }}-edit
  labels:
    {{- include "weir.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [weir.dev]
    resources: {{ include "weir.kinds" . }}
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
