---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: flagrollouts.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: FlagRollout
    plural: flagrollouts
    singular: flagrollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Safe")].status
      name: Safe
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.flagsOn
      name: "On"
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Turns flags on in order and off in reverse, on any workload.
        properties:
          spec:
            description: The workloads, their flags, and the order among those.
            properties:
              flags:
                description: The flags, each after those that it requires.
                items:
                  description: A flag, and what must hold before it is on.
                  properties:
                    arg:
                      description: The argument that holds it, with its dashes.
                      maxLength: 128
                      nullable: true
                      pattern: ^--?[a-zA-Z0-9][-._a-zA-Z0-9]*$
                      type: string
                    enabled:
                      description: Whether it should be on.
                      type: boolean
                    env:
                      description: The environment variable that holds it.
                      maxLength: 128
                      nullable: true
                      pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                      type: string
                    irreversible:
                      default: false
                      description: Whether, once it may have run, no target may ever go below minVersion.
                      type: boolean
                    minVersion:
                      description: The version that every pod of every target must have first. Quote it.
                      maxLength: 64
                      nullable: true
                      pattern: ^v?([0-9]{1,9}([.][0-9]{1,9}){1,5}|[0-9]{1,3})([-+_].*)?$
                      type: string
                    name:
                      description: Its name in this resource.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    offValue:
                      default: "false"
                      description: The exact value that means off.
                      maxLength: 256
                      type: string
                    onValue:
                      default: "true"
                      description: The exact value that means on.
                      maxLength: 256
                      type: string
                    onWhenAbsent:
                      default: false
                      description: Whether the program has it on when it is not set.
                      type: boolean
                    probeKey:
                      description: >-
                        Its name in a probe's answer. The default is that of env or arg, in any letter
                        case.
                      maxLength: 256
                      minLength: 1
                      nullable: true
                      type: string
                    requires:
                      description: The earlier flags that must be on in every pod first.
                      items:
                        maxLength: 63
                        type: string
                      maxItems: 15
                      nullable: true
                      type: array
                    soak:
                      description: How long it must have been on before a flag that requires it.
                      maxLength: 16
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write a duration such as 100ms, 90s, 2m or 1h30m
                        rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                    targets:
                      description: The targets that have it. The default is all.
                      items:
                        maxLength: 63
                        type: string
                      maxItems: 16
                      minItems: 1
                      nullable: true
                      type: array
                  required:
                  - enabled
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set one of env and arg, or for a flag that only a probe can see, probeKey
                    rule: "has(self.env) ? !has(self.arg) : has(self.arg) || has(self.probeKey)"
                  - fieldPath: .irreversible
                    message: an irreversible flag needs minVersion
                    rule: "!self.irreversible || has(self.minVersion)"
                  - fieldPath: .offValue
                    message: onValue and offValue must differ
                    rule: self.onValue != self.offValue
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              mode:
                default: Guard
                description: "Who sets the flags: Weir (Manage), or you (Guard). Either way the API server keeps the order."
                enum:
                - Guard
                - Manage
                type: string
              progressDeadline:
                default: 10m
                description: How long a step may make no progress before the rollout is Stalled.
                maxLength: 16
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 100ms, 90s, 2m or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                - message: write 1s or more
                  rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('1s')"
              suspend:
                default: false
                description: Stops Weir's own changes to workloads. The order is still enforced.
                type: boolean
              targets:
                description: The workloads, in this namespace.
                items:
                  description: A workload.
                  properties:
                    container:
                      description: The container that has the flags. The default is the first.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    kind:
                      description: Its kind.
                      enum:
                      - Deployment
                      - StatefulSet
                      - DaemonSet
                      type: string
                    name:
                      description: Its name.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    probe:
                      description: Where each pod says which flags it runs with.
                      nullable: true
                      properties:
                        path:
                          description: The path, from its first slash.
                          maxLength: 512
                          pattern: ^/[!-~]*$
                          type: string
                        port:
                          description: The pod's port.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                      required:
                      - path
                      - port
                      type: object
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            required:
            - flags
            - targets
            type: object
            x-kubernetes-validations:
            - fieldPath: .flags
              message: requires may name only flags that come earlier in the list
              rule: "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15].all(i, i >= size(self.flags) || !has(self.flags[i].requires) || self.flags[i].requires.all(r, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15].exists(j, j < i && self.flags[j].name == r)))"
            - fieldPath: .flags
              message: "an enabled flag requires a disabled one: enable both, or neither"
              rule: >-
                self.flags.all(f, !f.enabled || !has(f.requires) || self.flags.all(g, g.enabled
                || !(g.name in f.requires)))
            - fieldPath: .flags
              message: a flag's targets must be names from spec.targets
              rule: >-
                self.flags.all(f, !has(f.targets) || f.targets.all(name, self.targets.exists(t,
                t.name == name)))
            - fieldPath: .flags
              message: "two flags have the same env or arg in one target: remove one"
              rule: >-
                self.flags.all(f, self.flags.all(g, f.name == g.name || !(has(f.env) &&
                has(g.env) && f.env == g.env || has(f.arg) && has(g.arg) && f.arg == g.arg) ||
                has(f.targets) && has(g.targets) && f.targets.all(name, !(name in g.targets))))
          status:
            default: {}
            description: The state of the resource and of its flags.
            properties:
              awaitingApproval:
                description: "What `weir approve` takes now: digests of held versions, or `resend:BATCH` and `drop:BATCH`."
                items:
                  type: string
                type: array
              conditions:
                description: Ready and Safe, and Reconciling or Stalled while true.
                items:
                  description: One fact about the resource.
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: The object, the cause and the fix.
                      type: string
                    observedGeneration:
                      description: The generation that this was judged on.
                      format: int64
                      type: integer
                    reason:
                      description: The stable name of the cause.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: Which fact.
                      enum:
                      - Ready
                      - Safe
                      - Reconciling
                      - Stalled
                      - Enforced
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              flags:
                description: Each flag, in the spec's order.
                items:
                  description: One flag.
                  properties:
                    holdsVersion:
                      description: Whether targets must keep its minVersion, because it is permitted or may be on.
                      type: boolean
                    isCleared:
                      description: "Whether no pod can come up with it on: it was off after a finished rollout, and has stayed so."
                      type: boolean
                    mayStartOff:
                      description: Whether such a target may be created with it off.
                      type: boolean
                    mayStartOn:
                      description: Whether a target that has never been seen may be created with it on.
                      type: boolean
                    mayTurnOff:
                      description: Whether a target may turn it off now.
                      type: boolean
                    mayTurnOn:
                      description: Whether a target may turn it on now.
                      type: boolean
                    name:
                      description: Its name.
                      type: string
                    onSince:
                      description: Since when every pod has had it on.
                      format: date-time
                      nullable: true
                      type: string
                    pods:
                      description: The live pods of its targets.
                      format: int64
                      type: integer
                    podsOn:
                      description: The live pods that have it on.
                      format: int64
                      type: integer
                    state:
                      description: Where it stands.
                      enum:
                      - "Off"
                      - Blocked
                      - Enabling
                      - Soaking
                      - "On"
                      - Disabling
                      - Unknown
                      type: string
                    waitingFor:
                      description: What must happen next.
                      nullable: true
                      type: string
                  required:
                  - holdsVersion
                  - isCleared
                  - mayStartOff
                  - mayStartOn
                  - mayTurnOff
                  - mayTurnOn
                  - name
                  - pods
                  - podsOn
                  - state
                  type: object
                type: array
              flagsOn:
                description: How many flags are on, and how many there are.
                nullable: true
                type: string
              lastAnswer:
                description: What came of the last command that a worker ran, such as `weir verify`.
                nullable: true
                properties:
                  id:
                    description: The id in the annotation `weir.dev/command`.
                    type: string
                  lines:
                    description: What was found or done.
                    items:
                      type: string
                    type: array
                  problems:
                    description: What is wrong or could not be done.
                    items:
                      type: string
                    type: array
                  sealed:
                    description: Lines that hold users' data, encrypted for the command that asked.
                    nullable: true
                    type: string
                required:
                - id
                - lines
                - problems
                type: object
              lastHandledSync:
                description: The last value of the annotation `weir.dev/sync` that has been acted on.
                nullable: true
                type: string
              lastNotice:
                description: The last thing that a worker found wrong and put right by itself.
                nullable: true
                properties:
                  message:
                    description: What was found, and what was done.
                    type: string
                  reason:
                    description: The stable name of the cause.
                    type: string
                  time:
                    description: When it was found.
                    format: date-time
                    type: string
                required:
                - message
                - reason
                - time
                type: object
              lastProgressTime:
                description: When a flag's state, its count of pods or what it waits for last changed.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The generation that the conditions describe; -1 until the operator has seen the
                  resource.
                format: int64
                type: integer
              statements:
                description: SQL that puts right what Ready names, each statement whole.
                items:
                  type: string
                type: array
              targets:
                description: Each target that has been seen, as it last was.
                items:
                  description: >-
                    A target's pod template as it was last seen. One that is created anew is judged
                    against this.
                  properties:
                    flags:
                      additionalProperties:
                        type: string
                      description: "Each flag: `on`, `off` or `unknown`."
                      type: object
                    name:
                      description: Its name.
                      type: string
                    version:
                      description: Its version, or nothing if that could not be read.
                      type: string
                    writes:
                      additionalProperties:
                        format: int32
                        type: integer
                      description: How often Weir has set each flag under this generation.
                      type: object
                  required:
                  - flags
                  - name
                  - version
                  type: object
                type: array
              versionFloor:
                description: >-
                  The version that no target may go below, because an irreversible flag may have
                  run.
                nullable: true
                type: string
              workers:
                description: The running workers.
                items:
                  description: One running worker.
                  properties:
                    generation:
                      description: The generation of the spec that it runs.
                      format: int64
                      type: integer
                    pod:
                      description: Its pod, or `in-process`.
                      type: string
                    role:
                      description: Whether it does the work or waits to take it over.
                      enum:
                      - Active
                      - Standby
                      type: string
                  required:
                  - generation
                  - pod
                  - role
                  type: object
                type: array
            type: object
        required:
        - spec
        title: FlagRollout
        type: object
        x-kubernetes-validations:
        - message: "metadata.name becomes a label: write 63 characters at most"
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
