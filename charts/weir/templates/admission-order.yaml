{{- if .Values.admission.enabled }}
# Refuses changes to a FlagRollout's targets that its status does not permit. It finds them by name, so
# there is no label to drop. It therefore sees every workload, and must let pass what it cannot
# evaluate: the operator tests it, and reports that in the condition Enforced.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "weir.name" . }}-flag-order
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: weir.dev/v1alpha1, kind: FlagRollout}
  matchConstraints:
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
    {{- end }}
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
  matchConditions:
    - name: is-a-target
      expression: params.spec.targets.exists(t, t.kind == request.kind.kind && t.name == object.metadata.name)
  variables:
    - name: target
      expression: params.spec.targets.filter(t, t.name == object.metadata.name)[0]
    - name: statuses
      expression: params.?status.?flags.orValue([])
    # Status permits nothing under another generation, so that two racing edits cannot both pass.
    - name: current
      expression: >-
        params.?status.?observedGeneration.orValue(-1) == params.metadata.generation && size(variables.statuses) > 0
    # The template as it was last seen, which stands in for the old one when a target is created anew.
    - name: recorded
      expression: >-
        params.?status.?targets.orValue([]).filter(t, oldObject == null && t.name == object.metadata.name)
    - name: templates
      expression: >-
        [object.spec.template] + (oldObject == null ? [] : [oldObject.spec.template])
    # For each template, a list with its one container, or with none.
    - name: containers
      expression: >-
        variables.templates.map(t, t.spec.containers.filter(c, c.name == variables.target.?container.orValue(t.spec.containers[0].name)))
    # For each flag: its name, and its reading in each template, the new one first.
    - name: readings
      expression: |-
        params.spec.flags.filter(f, !has(f.targets) || object.metadata.name in f.targets).map(f,
          [string(f.name)] + variables.containers.map(found, size(found) == 0 ? 'unknown' : found.map(c,
            {{- include "weir.flagValues" . | nindent 12 }}
          ).map(values,
            size(values) == 0 ? (f.onWhenAbsent ? 'on' : 'off')
            : values[size(values) - 1] == f.onValue ? 'on' : values[size(values) - 1] == f.offValue ? 'off' : 'unknown'
          )[0]) + variables.recorded.filter(t, f.name in t.flags).map(t, string(t.flags[f.name]))
        )
    # The same by name. On a first install there is no old reading, and that is ''.
    - name: changes
      expression: >-
        variables.readings.map(r, {'flag': r[0], 'new': r[1], 'old': size(r) > 2 ? r[2] : ''})
    # The version of each template, the new one first.
    - name: versions
      expression: |-
        ([0, 1].filter(i, i < size(variables.templates)).map(i, size(variables.containers[i]) == 0 ? '' :
          [variables.containers[i][0].?image.orValue('').split('@')[0].find(':[^/]*$').replace(':', '', 1)].map(tag,
            tag.{{ include "weir.isVersion" . }} ? tag
            : string(variables.templates[i].?metadata.?labels[?'app.kubernetes.io/version'].orValue(''))
          )[0]
        ) + variables.recorded.map(t, string(t.version))).map(v,
          {{- include "weir.versionKey" . | nindent 10 }}
        )
    - name: isFirstInstall
      expression: size(variables.versions) == 1
    - name: newVersion
      expression: variables.versions[0]
    - name: oldVersion
      expression: variables.versions[1]
    - name: recordedFloors
      expression: >-
        [string(params.metadata.?annotations[?'weir.dev/version-floor'].orValue('')), string(params.?status.?versionFloor.orValue(''))]
    - name: floors
      expression: |-
        variables.recordedFloors +
        params.spec.flags.filter(f, has(f.minVersion) && (
          variables.statuses.exists(s, s.name == f.name && s.holdsVersion)
          || !variables.current && !variables.isFirstInstall
          || variables.changes.exists(c, c.flag == f.name && (c.new == 'on' || c.old == 'on'))
        )).map(f, string(f.minVersion))
    - name: faults
      expression: |-
        variables.changes.filter(c,
          c.old != '' && c.new != c.old && c.new != 'off' && c.old != 'on'
          && params.spec.flags.exists(f, f.name == c.flag && (has(f.minVersion) || size(f.?requires.orValue([])) > 0))
          && !(variables.current && variables.statuses.exists(s, s.name == c.flag && s.mayTurnOn))
        ).map(c, c.flag + ' may not be turned on yet: ' + (
          !params.spec.flags.exists(f, f.name == c.flag && f.enabled) ? 'it is not enabled there'
          : !variables.current ? 'the operator has not seen this spec'
          : string(variables.statuses.filter(s, s.name == c.flag)[0].?waitingFor.orValue('what it requires is not ready'))
        )) +
        variables.changes.filter(c,
          c.old != '' && c.new != c.old && c.new != 'on' && c.old != 'off'
          && params.spec.flags.exists(f, c.flag in f.?requires.orValue([]))
          && !(variables.current && variables.statuses.exists(s, s.name == c.flag && s.mayTurnOff))
        ).map(c, c.flag + ' may not be turned off until these are disabled, and off in every pod: '
          + params.spec.flags.filter(f, c.flag in f.?requires.orValue([])).map(f, string(f.name)).join(', ')
        ) +
        variables.changes.filter(c, c.old == '' && (
          variables.statuses.exists(s, s.name == c.flag && (c.new == 'on' && !s.mayStartOn || c.new == 'off' && !s.mayStartOff))
          || c.new == 'on' && params.spec.flags.exists(f, f.name == c.flag
            && variables.changes.exists(other, other.flag in f.?requires.orValue([]) && other.new == 'off'))
        )).map(c, 'a new target with ' + c.flag + ' ' + c.new + ' would be out of order') +
        variables.floors.filter(v, variables.newVersion <
          {{- include "weir.versionKey" . | nindent 10 }}
          && (variables.isFirstInstall ? variables.newVersion != '' || v in variables.recordedFloors
            : variables.newVersion != variables.oldVersion && (variables.newVersion < variables.oldVersion || variables.oldVersion == ''))
        ).map(v, 'the version must be readable and stay at ' + v + ' or above, since a flag that needs that may run or may have run')
  validations:
    - expression: size(variables.faults) == 0
      messageExpression: "'FlagRollout ' + params.metadata.name + ': ' + variables.faults[0]"
      reason: Forbidden
    - expression: >-
        object.metadata.?annotations[?'weir.dev/admission-test'].orValue('') != params.metadata.name || size(variables.faults) < 0
      message: weir.dev/admission-test is always refused
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "weir.name" . }}-flag-order
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  policyName: {{ include "weir.name" . }}-flag-order
  validationActions: [Deny]
  # Every FlagRollout in the workload's namespace.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
{{- end }}
