---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sinkbudgets.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: SinkBudget
    plural: sinkbudgets
    singular: sinkbudget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Safe")].status
      name: Safe
      type: string
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .status.limited
      name: Limited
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
        description: >-
          A Postgres job queue in which no org exceeds its budget, and none starves
          another.
        properties:
          spec:
            description: The queue, its budgets, and where its jobs go.
            properties:
              budget:
                description: How many groups each org may run at once.
                properties:
                  default:
                    description: The limit of an org that has no other.
                    format: int32
                    maximum: 100000.0
                    minimum: 0.0
                    type: integer
                  orgs:
                    description: Limits that win over the query's.
                    items:
                      description: One org's limit.
                      properties:
                        limit:
                          description: 0 pauses it.
                          format: int32
                          maximum: 100000.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        name:
                          description: The org, as producers write it.
                          maxLength: 512
                          minLength: 1
                          type: string
                        rate:
                          description: How fast it may start jobs.
                          nullable: true
                          properties:
                            jobs:
                              description: How many. Each attempt counts, and so does each slot that is acquired.
                              format: int32
                              maximum: 1000000000.0
                              minimum: 1.0
                              type: integer
                            per:
                              description: The length of that stretch.
                              maxLength: 16
                              type: string
                              x-kubernetes-validations:
                              - message: write a duration such as 100ms, 90s, 2m or 1h30m
                                rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                              - message: write 100ms or more
                                rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('100ms')"
                          required:
                          - jobs
                          - per
                          type: object
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set limit, rate or both
                        rule: has(self.limit) || has(self.rate)
                    maxItems: 5000
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  postgres:
                    description: Where the query runs, if not in the queue's database.
                    nullable: true
                    properties:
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
                      message: start url with postgres:// or postgresql://
                      rule: "!has(self.url) || self.url.startsWith('postgres://') || self.url.startsWith('postgresql://')"
                  query:
                    description: |-
                      A query that gives an org and its limit in each row. It runs every minute. It may also give
                      the columns rate_jobs and rate_per.
                    maxLength: 16384
                    minLength: 1
                    nullable: true
                    type: string
                  rate:
                    description: The rate of an org that has no other.
                    nullable: true
                    properties:
                      jobs:
                        description: How many. Each attempt counts, and so does each slot that is acquired.
                        format: int32
                        maximum: 1000000000.0
                        minimum: 1.0
                        type: integer
                      per:
                        description: The length of that stretch.
                        maxLength: 16
                        type: string
                        x-kubernetes-validations:
                        - message: write a duration such as 100ms, 90s, 2m or 1h30m
                          rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                        - message: write 100ms or more
                          rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('100ms')"
                    required:
                    - jobs
                    - per
                    type: object
                required:
                - default
                type: object
                x-kubernetes-validations:
                - fieldPath: .postgres
                  message: set query, or remove postgres
                  rule: "!has(self.postgres) || has(self.query)"
              deliver:
                description: Where Weir's workers send jobs. Leave it out if only your own workers claim.
                nullable: true
                properties:
                  concurrency:
                    default: 16
                    description: How many groups each pod runs at once.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  http:
                    description: A handler that takes a POST for each delivery.
                    nullable: true
                    properties:
                      bearerTokenSecretRef:
                        description: "A token to send as `Authorization: Bearer`."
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
                      headers:
                        additionalProperties:
                          type: string
                        description: More headers for each request. They are no place for a secret.
                        maxProperties: 32
                        nullable: true
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            a header's name takes letters, digits, - and _. Weir sets Host, Connection and
                            those of the body, and takes Authorization from a Secret
                          rule: >-
                            self.all(name, name.matches('^[A-Za-z0-9_-]+$') &&
                            !name.matches('^(?i)(.*authorization|host|connection|content-.*|transfer-encoding)$'))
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
                      message: start url with http:// or https://
                      rule: "!has(self.url) || self.url.startsWith('http://') || self.url.startsWith('https://')"
                    - fieldPath: .bearerTokenSecretRef
                      message: use a bearer token or a username and password, not both
                      rule: "!has(self.bearerTokenSecretRef) || !(has(self.username) || has(self.passwordSecretRef))"
                  jobsPerDelivery:
                    default: 1
                    description: The most jobs of one group in a delivery.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  maxBytes:
                    default: 32Mi
                    description: >-
                      How many bytes of payloads each pod has in flight. One delivery may go past
                      that.
                    maxLength: 20
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write a size such as 192Mi or 1Gi
                      rule: string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$')
                    - message: write 1Ki or more
                      rule: "!string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$') || quantity(string(self)).compareTo(quantity('1Ki')) >= 0"
                  postgres:
                    description: A statement to run for each job.
                    nullable: true
                    properties:
                      database:
                        description: The database in place of the address's. `<org>` stands for the org.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                      host:
                        description: >-
                          The host in place of the address's. `<org>` in its first label stands for the
                          org.
                        maxLength: 253
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            write a host name in lower case, with <org> in its first label and a domain
                            after that, such as <org>.sinks
                          rule: self.matches('^([a-z0-9-]*<org>[a-z0-9-]*[.][a-z])?[a-z0-9.-]+$')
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
                      statement:
                        description: "`$1` is the payload as jsonb, `$2` the org and `$3` the group."
                        maxLength: 16384
                        minLength: 1
                        type: string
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
                    required:
                    - statement
                    type: object
                    x-kubernetes-validations:
                    - message: set one of url and urlSecretRef
                      rule: has(self.url) != has(self.urlSecretRef)
                    - fieldPath: .url
                      message: start url with postgres:// or postgresql://
                      rule: "!has(self.url) || self.url.startsWith('postgres://') || self.url.startsWith('postgresql://')"
                  timeout:
                    default: 5m
                    description: A delivery that takes longer has failed.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 100ms, 90s, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                    - message: write 100ms or more
                      rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('100ms')"
                type: object
                x-kubernetes-validations:
                - message: set exactly one of http and postgres
                  rule: has(self.http) != has(self.postgres)
              feed:
                description: Who reads the feed of applied jobs.
                nullable: true
                properties:
                  consumers:
                    description: >-
                      Each has a checkpoint. Taking one off the list forgets it, and frees what only
                      it had not read.
                    items:
                      maxLength: 128
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  maxLag:
                    description: The age of an unread record past which status names its consumer.
                    maxLength: 16
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 100ms, 90s, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                required:
                - consumers
                type: object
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
              postgres:
                description: The database that holds the queue.
                properties:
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
                  message: start url with postgres:// or postgresql://
                  rule: "!has(self.url) || self.url.startsWith('postgres://') || self.url.startsWith('postgresql://')"
              queue:
                description: The queue's name, if it is not the resource's. It cannot change.
                maxLength: 128
                minLength: 1
                nullable: true
                type: string
              retry:
                default:
                  backoff: 15s
                  maxAttempts: 3
                  onExhausted: BlockGroup
                description: What follows a failed attempt.
                properties:
                  backoff:
                    default: 15s
                    description: >-
                      The pause after the first failure. It doubles with each further one, up to an
                      hour.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 100ms, 90s, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                  maxAttempts:
                    default: 3
                    description: The attempts after which a job is a dead letter.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  onExhausted:
                    default: BlockGroup
                    description: Whether a dead letter holds up the rest of its group.
                    enum:
                    - BlockGroup
                    - SkipJob
                    type: string
                  permanentStatuses:
                    description: >-
                      The handler's statuses that no retry would change. Each makes its job a dead
                      letter at once.
                    items:
                      format: int32
                      maximum: 599.0
                      minimum: 300.0
                      type: integer
                    maxItems: 300
                    nullable: true
                    type: array
                type: object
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
            - budget
            - postgres
            type: object
            x-kubernetes-validations:
            - fieldPath: .queue
              message: "queue names stored data and cannot change: create another resource"
              rule: "has(self.queue) ? has(oldSelf.queue) && self.queue == oldSelf.queue : !has(oldSelf.queue)"
          status:
            default: {}
            description: The state of the resource and of its queue.
            properties:
              awaitingApproval:
                description: "What `weir approve` takes now: digests of held versions, or `resend:BATCH` and `drop:BATCH`."
                items:
                  type: string
                type: array
              backlog:
                description: "The jobs that are not done: waiting, delayed or running."
                format: int64
                nullable: true
                type: integer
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
                description: The jobs that have used up their attempts.
                format: int64
                nullable: true
                type: integer
              demand:
                description: The leases, and the groups that a free worker could claim now.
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
              limited:
                description: "`PodLimited` if more workers would help, `BudgetLimited` if only larger budgets would, or `No`."
                nullable: true
                type: string
              longestWaiting:
                description: The five orgs with the oldest jobs.
                items:
                  description: What one org has waiting.
                  properties:
                    backlog:
                      description: Its jobs that are not done.
                      format: int64
                      type: integer
                    oldestJobTime:
                      description: Since when the oldest of them has waited.
                      format: date-time
                      type: string
                    org:
                      description: The org.
                      type: string
                  required:
                  - backlog
                  - oldestJobTime
                  - org
                  type: object
                type: array
              observedGeneration:
                default: -1
                description: >-
                  The generation that the conditions describe; -1 until the operator has seen the
                  resource.
                format: int64
                type: integer
              oldestJobTime:
                description: Since when the oldest of them has waited. A delayed job waits from its `run_at`.
                format: date-time
                nullable: true
                type: string
              orgsAtBudget:
                description: The orgs that have a group ready and no slot for it.
                format: int64
                nullable: true
                type: integer
              running:
                description: The groups that are leased.
                format: int64
                nullable: true
                type: integer
              slots:
                description: How many of those leases are slots that were taken with `weir.acquire`.
                format: int64
                nullable: true
                type: integer
              statements:
                description: SQL that puts right what Ready names, each statement whole.
                items:
                  type: string
                type: array
              vacuumHeldBy:
                description: >-
                  What has kept Postgres from vacuuming the queue for so long that claims slow
                  down.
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
        title: SinkBudget
        type: object
        x-kubernetes-validations:
        - message: "metadata.name becomes a label: write 63 characters at most"
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
