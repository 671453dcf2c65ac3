{{- if .Values.admission.enabled }}
# Whoever writes a FlagRollout's spec must be allowed to patch each of its targets.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "weir.name" . }}-flag-author
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
    {{- end }}
    resourceRules:
      - apiGroups: [weir.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [flagrollouts]
  variables:
    - name: targets
      expression: "oldObject != null && oldObject.spec == object.spec ? [] : object.spec.targets"
  validations:
    {{- /* One expression may ask the authorizer only twice. */}}
    {{- range until 16 }}
    - expression: >-
        size(variables.targets) <= {{ . }} || authorizer.group('apps').resource(variables.targets[{{ . }}].kind.lowerAscii() + 's')
        .namespace(request.namespace).name(variables.targets[{{ . }}].name).check('patch').allowed()
      messageExpression: "'you may not patch ' + variables.targets[{{ . }}].kind + ' ' + variables.targets[{{ . }}].name + ', so you may not name it as a target'"
      reason: Forbidden
    {{- end }}
    - expression: "!object.metadata.?annotations[?'weir.dev/admission-test'].hasValue()"
      message: weir.dev/admission-test is always refused
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "weir.name" . }}-flag-author
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  policyName: {{ include "weir.name" . }}-flag-author
  validationActions: [Deny]
{{- end }}
