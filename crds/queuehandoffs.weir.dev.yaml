---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queuehandoffs.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: QueueHandoff
    plural: queuehandoffs
    singular: queuehandoff
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Safe")].status
      name: Safe
      type: string
    - jsonPath: .status.queued
      name: Queued
      type: integer
    - jsonPath: .status.held
      name: Held
      type: integer
    - jsonPath: .status.deadLetters
      name: Dead
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A gateway for Redis's blocking pops, where an element is delivered or it stays.
        properties:
          spec:
            description: The queues, and how consumers reach and acknowledge them.
            properties:
              ack:
                description: "What acknowledges an element: `ACK` (Explicit), or also asking for more (NextPop)."
                enum:
                - Explicit
                - NextPop
                type: string
              ackTimeout:
                default: 5m
                description: How long a consumer may hold an element, from its delivery or its last `EXTEND`.
                maxLength: 16
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 100ms, 90s, 2m or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                - message: write 1s or more
                  rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('1s')"
              leaseDuration:
                default: 15s
                description: How long a dead worker's work waits for another.
                maxLength: 16
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 100ms, 90s, 2m or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                - message: write 2s or more
                  rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('2s')"
              listen:
                description: Where consumers connect.
                properties:
                  passwordSecretRef:
                    description: The password that consumers must give.
                    properties:
                      key:
                        description: The key within the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  port:
                    default: 6380
                    description: The port of the gateway and of its Service.
                    format: int32
                    maximum: 65535.0
                    minimum: 1024.0
                    type: integer
                    x-kubernetes-validations:
                    - message: "8080 serves metrics: write another port"
                      rule: self != 8080
                  tls:
                    description: Serves TLS with `tls.crt` and `tls.key` of this Secret.
                    nullable: true
                    properties:
                      secretName:
                        description: A Secret with `ca.crt`, or `tls.crt` and `tls.key`, or all three.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - secretName
                    type: object
                required:
                - passwordSecretRef
                type: object
              maxDeliveries:
                default: 5
                description: The deliveries after which an element that comes back is a dead letter.
                format: int32
                maximum: 1000.0
                minimum: 1.0
                type: integer
              passThrough:
                description: Sends every command that the gateway does not serve on to Redis.
                nullable: true
                properties:
                  passwordSecretRef:
                    description: That user's password.
                    nullable: true
                    properties:
                      key:
                        description: The key within the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  username:
                    description: A user with fewer rights than the gateway.
                    maxLength: 256
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              queues:
                description: >-
                  The keys of lists or sorted sets. A pop on any other is refused, or passed
                  through.
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                maxItems: 128
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              redis:
                description: The Redis that holds the queues.
                properties:
                  mode:
                    default: Standalone
                    description: Whether `url` names a lone server, a Cluster node or a Sentinel.
                    enum:
                    - Standalone
                    - Cluster
                    - Sentinel
                    type: string
                  passwordSecretRef:
                    description: The password. It wins over one in the address.
                    nullable: true
                    properties:
                      key:
                        description: The key within the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  seeds:
                    description: More Cluster nodes or Sentinels to ask when `url` is down, each as `HOST:PORT`.
                    items:
                      maxLength: 260
                      pattern: ^[^/@ ]+:[0-9]{1,5}$
                      type: string
                    maxItems: 16
                    nullable: true
                    type: array
                  sentinel:
                    description: "Settings for `mode: Sentinel`."
                    nullable: true
                    properties:
                      masterName:
                        description: The master's name. Needed only if Sentinel watches several.
                        maxLength: 256
                        minLength: 1
                        nullable: true
                        type: string
                      passwordSecretRef:
                        description: The password for Sentinel itself, if it is not the one for Redis.
                        nullable: true
                        properties:
                          key:
                            description: The key within the Secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      username:
                        description: The user for Sentinel itself, if it is not the one for Redis.
                        maxLength: 256
                        minLength: 1
                        nullable: true
                        type: string
                    type: object
                  tls:
                    description: A private CA or a client certificate.
                    nullable: true
                    properties:
                      secretName:
                        description: A Secret with `ca.crt`, or `tls.crt` and `tls.key`, or all three.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - secretName
                    type: object
                  url:
                    description: The address. It must not hold a password.
                    maxLength: 2048
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "keep the password out of url: use passwordSecretRef or urlSecretRef"
                      rule: "!self.matches('//[^/]*:[^/]*@|[?&]password=')"
                  urlSecretRef:
                    description: The address, from a Secret. It may hold a password.
                    nullable: true
                    properties:
                      key:
                        description: The key within the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  username:
                    description: The user to log in as. It wins over one in the address.
                    maxLength: 256
                    minLength: 1
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set one of url and urlSecretRef
                  rule: has(self.url) != has(self.urlSecretRef)
                - fieldPath: .url
                  message: start url with redis:// or rediss://
                  rule: "!has(self.url) || self.url.startsWith('redis://') || self.url.startsWith('rediss://')"
                - fieldPath: .sentinel
                  message: "set mode: Sentinel, or remove sentinel"
                  rule: "!has(self.sentinel) || self.mode == 'Sentinel'"
                - fieldPath: .seeds
                  message: set mode to Cluster or Sentinel, or remove seeds
                  rule: "!has(self.seeds) || self.mode != 'Standalone'"
              suspend:
                default: false
                description: Stops all work and leaves the pods and the data as they are.
                type: boolean
              workers:
                description: The worker pods.
                nullable: true
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    nullable: true
                    type: object
                  priorityClassName:
                    description: The pods' priority class.
                    maxLength: 253
                    nullable: true
                    type: string
                  replicas:
                    description: >-
                      How many pods. If unset, Weir starts one and leaves the count to you or an
                      autoscaler.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  resources:
                    description: The container's requests and limits.
                    nullable: true
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims, that are used by this container.

                          This is an alpha field and requires enabling the DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: >-
                                Name must match the name of one entry in pod.spec.resourceClaims of the Pod
                                where this field is used. It makes that resource available inside a container.
                              type: string
                            request:
                              description: >-
                                Request is the name chosen for a request in the referenced claim. If empty,
                                everything from the claim is made available, otherwise only the result of this
                                request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          description: |-
                            Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                            The serialization format is:

                            ``` <quantity>        ::= <signedNumber><suffix>

                            	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                            <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                            	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                            <decimalSI>       ::= m | "" | k | M | G | T | P | E

                            	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                            <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                            No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                            When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                            Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                            - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                            The sign will be omitted unless the number is negative.

                            Examples:

                            - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                            Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                            Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                            This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                          x-kubernetes-int-or-string: true
                        description: "Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                        type: object
                      requests:
                        additionalProperties:
                          description: |-
                            Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                            The serialization format is:

                            ``` <quantity>        ::= <signedNumber><suffix>

                            	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                            <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                            	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                            <decimalSI>       ::= m | "" | k | M | G | T | P | E

                            	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                            <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                            No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                            When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                            Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                            - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                            The sign will be omitted unless the number is negative.

                            Examples:

                            - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                            Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                            Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                            This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                          x-kubernetes-int-or-string: true
                        description: "Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                        type: object
                    type: object
                  scratch:
                    description: Disk for temporary files.
                    nullable: true
                    properties:
                      size:
                        default: 16Gi
                        description: The most that a worker writes there.
                        maxLength: 20
                        nullable: true
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: write a size such as 192Mi or 1Gi
                          rule: string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$')
                        - message: write 1Mi or more
                          rule: "!string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$') || quantity(string(self)).compareTo(quantity('1Mi')) >= 0"
                      storageClassName:
                        description: Takes an ephemeral volume of this class, in place of the node's own disk.
                        maxLength: 253
                        nullable: true
                        type: string
                    type: object
                  tolerations:
                    description: Taints that the pods tolerate.
                    items:
                      description: >-
                        The pod this Toleration is attached to tolerates any taint that matches the
                        triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: >-
                            Effect indicates the taint effect to match. Empty means match all taint
                            effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: >-
                            Key is the taint key that the toleration applies to. Empty means match all
                            taint keys. If the key is empty, operator must be Exists; this combination means to
                            match all values and all keys.
                          type: string
                        operator:
                          description: >-
                            Operator represents a key's relationship to the value. Valid operators are
                            Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                            that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: >-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                            default, it is not set, which means tolerate the taint forever (do not evict). Zero
                            and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: >-
                            Value is the taint value the toleration matches to. If the operator is Exists,
                            the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    maxItems: 64
                    nullable: true
                    type: array
                type: object
            required:
            - ack
            - listen
            - queues
            - redis
            type: object
            x-kubernetes-validations:
            - fieldPath: .passThrough
              message: "passThrough does not work with a Cluster: remove it, and give consumers a second client for their other commands"
              rule: "!has(self.passThrough) || self.redis.mode != 'Cluster'"
          status:
            default: {}
            description: The state of the resource and of its queues.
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
              deadLetters:
                description: The elements in the dead letters.
                format: int64
                nullable: true
                type: integer
              held:
                description: The elements held for consumers.
                format: int64
                nullable: true
                type: integer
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
              observedGeneration:
                default: -1
                description: >-
                  The generation that the conditions describe; -1 until the operator has seen the
                  resource.
                format: int64
                type: integer
              queued:
                description: The elements in the queues.
                format: int64
                nullable: true
                type: integer
              statements:
                description: SQL that puts right what Ready names, each statement whole.
                items:
                  type: string
                type: array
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
        title: QueueHandoff
        type: object
        x-kubernetes-validations:
        - message: "metadata.name starts a Service's name: begin with a letter, use no dot, and write 55 characters at most"
          rule: self.metadata.name.matches('^[a-z][-a-z0-9]{0,54}$')
    served: true
    storage: true
    subresources:
      status: {}
