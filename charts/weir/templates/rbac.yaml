apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "weir.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
{{- /* One ClusterRole, or a Role in each watched namespace. */}}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "") }}
---
# Nothing on Secrets or ConfigMaps. A worker's Role is a subset of these rules, so granting it needs
# neither `escalate` nor `bind`. Garbage collection does all the deleting.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "weir.name" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
rules:
  - apiGroups: [weir.dev]
    resources: {{ include "weir.kinds" $ }}
    verbs: [get, list, watch]
  - apiGroups: [weir.dev]
    resources:
      {{- range include "weir.kinds" $ | fromYamlArray }}
      - {{ . }}/status
      {{- end }}
    verbs: [update]
  - apiGroups: [weir.dev]
    resources: [workerreports]
    verbs: [get, list, watch, create, patch]
  # To record a version floor.
  - apiGroups: [weir.dev]
    resources: [flagrollouts]
    verbs: [patch]
  # To set flags, and to test the admission policy with a dry run.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, update]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "weir.name" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "weir.name" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "weir.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "weir.name" $ }}-election
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "weir.name" $ }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "weir.name" $ }}-election
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "weir.name" $ }}-election
subjects:
  - kind: ServiceAccount
    name: {{ include "weir.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
