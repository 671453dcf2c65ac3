{{- /* Templates, because Helm never upgrades what is in a chart's crds/ folder. */ -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- /* Removing a CRD would delete every resource of its kind. */}}
{{- $annotations := dict "helm.sh/resource-policy" "keep" }}
{{- $metadata := dict "annotations" $annotations "labels" (include "weir.labels" $ | fromYaml) }}
---
{{ merge $crd (dict "metadata" $metadata) | toYaml }}
{{- else }}
{{- fail "files/crds is empty: it links to the repository's crds/, so copy the chart with `cp -rL` or `helm package`" }}
{{- end }}
{{- end }}
