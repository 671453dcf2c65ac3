---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bufferflushes.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: BufferFlush
    plural: bufferflushes
    singular: bufferflush
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Safe")].status
      name: Safe
      type: string
    - jsonPath: .status.backlog
      name: Backlog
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
        description: Moves JSON rows from a Redis list into ClickHouse or Postgres, each row once.
        properties:
          spec:
            description: The list to drain, and where its rows go.
            properties:
              batch:
                default:
                  inFlight: 2
                  maxBytes: 32Mi
                  maxDelay: 1s
                  maxRows: 50000
                description: How rows are grouped into inserts.
                properties:
                  inFlight:
                    default: 2
                    description: How many inserts run at once. 1 keeps the list's order.
                    format: int32
                    maximum: 16.0
                    minimum: 1.0
                    type: integer
                  maxBytes:
                    default: 32Mi
                    description: The most bytes in one insert, up to 512Mi. A larger row goes alone.
                    maxLength: 20
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write a size such as 192Mi or 1Gi
                      rule: string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$')
                    - message: write 1Ki or more
                      rule: "!string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$') || quantity(string(self)).compareTo(quantity('1Ki')) >= 0"
                    - message: write 512Mi or less
                      rule: "!string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$') || quantity(string(self)).compareTo(quantity('512Mi')) <= 0"
                  maxDelay:
                    default: 1s
                    description: The longest that a row waits for others to fill its batch.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 100ms, 90s, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                    - message: write 10ms or more
                      rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('10ms')"
                  maxRows:
                    default: 50000
                    description: The most rows in one insert.
                    format: int32
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                type: object
              deadLetters:
                default:
                  maxBytes: 256Mi
                description: Where bad rows are kept.
                properties:
                  maxBytes:
                    default: 256Mi
                    description: >-
                      How much of Redis they may take. Past that, or a quarter of its maxmemory, rows
                      wait.
                    maxLength: 20
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write a size such as 192Mi or 1Gi
                      rule: string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$')
                    - message: write 1Ki or more
                      rule: "!string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$') || quantity(string(self)).compareTo(quantity('1Ki')) >= 0"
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
              legacyLockKey:
                description: >-
                  The lock of the flusher being replaced. Weir takes rows only while it holds
                  this.
                maxLength: 512
                minLength: 1
                nullable: true
                type: string
              listKey:
                description: The list that producers RPUSH rows onto. It cannot change.
                maxLength: 512
                minLength: 1
                type: string
              notify:
                description: Messages to publish after each commit.
                nullable: true
                properties:
                  channel:
                    description: The Redis channel.
                    maxLength: 512
                    minLength: 1
                    type: string
                  countBy:
                    description: >-
                      A field of the rows. Each of its values gets a message. Without it a batch gets
                      one.
                    maxLength: 256
                    minLength: 1
                    nullable: true
                    type: string
                  message:
                    default: "{\"value\":<value>,\"count\":<count>}"
                    description: >-
                      The message. `<value>` becomes the value as JSON, and `<count>` the number of
                      its rows.
                    maxLength: 4096
                    type: string
                required:
                - channel
                type: object
              redis:
                description: The Redis that holds the list.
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
              sink:
                description: The table that rows go to.
                properties:
                  clickhouse:
                    description: A ClickHouse table, over HTTP.
                    nullable: true
                    properties:
                      database:
                        default: default
                        description: The table's database. It cannot change.
                        maxLength: 256
                        minLength: 1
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
                      settings:
                        additionalProperties:
                          description: >-
                            IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                            YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                            This allows you to have, for example, a JSON field that can accept a name or number.
                          x-kubernetes-int-or-string: true
                        description: Settings for each insert. Those that bear on a guarantee are refused.
                        maxProperties: 32
                        nullable: true
                        type: object
                        x-kubernetes-validations:
                        - message: "Weir decides the settings for deduplication, blocks, asynchronous and distributed inserts, skipped errors and unknown fields, and the parameters of HTTP: remove those"
                          rule: >-
                            self.all(name, name.matches('^[a-z0-9_]+$') &&
                            !name.matches('dedup|async_insert|block_size|block_limits|max_block|connection_handling|allow_errors|ignore_errors|parallel_parsing|skip_unknown_fields|skip_unavailable|overflow_mode|distributed_|shard|transaction|compatibility|^param_|^(query|query_id|database|user|password|profile|role|session_id|session_check|compress|decompress|default_format|wait_end_of_query)$'))
                      table:
                        description: The table's name, with no quotes. It cannot change.
                        maxLength: 256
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
                    - table
                    type: object
                    x-kubernetes-validations:
                    - message: set one of url and urlSecretRef
                      rule: has(self.url) != has(self.urlSecretRef)
                    - fieldPath: .url
                      message: start url with http:// or https://
                      rule: "!has(self.url) || self.url.startsWith('http://') || self.url.startsWith('https://')"
                    - fieldPath: .database
                      message: "database names stored data and cannot change: create another resource"
                      rule: "has(self.database) ? has(oldSelf.database) && self.database == oldSelf.database : !has(oldSelf.database)"
                    - fieldPath: .table
                      message: "table names stored data and cannot change: create another resource"
                      rule: "has(self.table) ? has(oldSelf.table) && self.table == oldSelf.table : !has(oldSelf.table)"
                  postgres:
                    description: A Postgres table.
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
                      table:
                        description: "`TABLE` or `SCHEMA.TABLE`, in the letter case that Postgres stores. It cannot change."
                        maxLength: 256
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
                    - table
                    type: object
                    x-kubernetes-validations:
                    - message: set one of url and urlSecretRef
                      rule: has(self.url) != has(self.urlSecretRef)
                    - fieldPath: .url
                      message: start url with postgres:// or postgresql://
                      rule: "!has(self.url) || self.url.startsWith('postgres://') || self.url.startsWith('postgresql://')"
                    - fieldPath: .table
                      message: "table names stored data and cannot change: create another resource"
                      rule: "has(self.table) ? has(oldSelf.table) && self.table == oldSelf.table : !has(oldSelf.table)"
                type: object
                x-kubernetes-validations:
                - message: set exactly one of clickhouse and postgres
                  rule: has(self.clickhouse) != has(self.postgres)
                - message: "the kind of sink cannot change: create another resource"
                  rule: has(self.clickhouse) == has(oldSelf.clickhouse)
              suspend:
                default: false
                description: Stops all work and leaves the pods and the data as they are.
                type: boolean
              unknownFields:
                default: Reject
                description: Whether a field that is no column makes its row a bad one.
                enum:
                - Reject
                - Ignore
                type: string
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
            - listKey
            - redis
            - sink
            type: object
            x-kubernetes-validations:
            - fieldPath: .listKey
              message: "listKey names stored data and cannot change: create another resource"
              rule: "has(self.listKey) ? has(oldSelf.listKey) && self.listKey == oldSelf.listKey : !has(oldSelf.listKey)"
            - fieldPath: .legacyLockKey
              message: name the old flusher's lock, not the list
              rule: "!has(self.legacyLockKey) || self.legacyLockKey != self.listKey"
          status:
            default: {}
            description: The state of the resource and of its buffer.
            properties:
              awaitingApproval:
                description: "What `weir approve` takes now: digests of held versions, or `resend:BATCH` and `drop:BATCH`."
                items:
                  type: string
                type: array
              backlog:
                description: The rows in Redis that the sink has not confirmed.
                format: int64
                nullable: true
                type: integer
              committedRows:
                description: The rows that the sink has confirmed, in all.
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
                description: The rows in the dead letters.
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
              oldestRowTime:
                description: Since when the oldest of them has waited, as far as Weir has seen.
                format: date-time
                nullable: true
                type: string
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
        title: BufferFlush
        type: object
        x-kubernetes-validations:
        - message: "metadata.name becomes a label: write 63 characters at most"
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
