---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cohortsyncs.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: CohortSync
    plural: cohortsyncs
    singular: cohortsync
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Safe")].status
      name: Safe
      type: string
    - jsonPath: .status.members
      name: Members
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
        description: Keeps cohorts in Redis as two indexes, equal to their sources.
        properties:
          spec:
            description: The cohorts to keep, and where.
            properties:
              cohorts:
                description: The cohorts, each with one source.
                items:
                  description: One cohort.
                  properties:
                    amplitude:
                      description: A cohort from Amplitude's download API.
                      nullable: true
                      properties:
                        cohortId:
                          description: The cohort's id in Amplitude.
                          maxLength: 200
                          minLength: 1
                          type: string
                        credentialsSecretRef:
                          description: A Secret with the keys `apiKey` and `secretKey`.
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        region:
                          default: US
                          description: Amplitude's data centre.
                          enum:
                          - US
                          - EU
                          type: string
                        url:
                          description: The address of a proxy, in place of the region's own.
                          maxLength: 512
                          nullable: true
                          pattern: ^https?://[^@]+$
                          type: string
                      required:
                      - cohortId
                      - credentialsSecretRef
                      type: object
                    clickhouse:
                      description: A query of ClickHouse that returns one column.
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
                        query:
                          description: One SELECT that returns one column, with no FORMAT.
                          maxLength: 65536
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
                      - query
                      type: object
                      x-kubernetes-validations:
                      - message: set one of url and urlSecretRef
                        rule: has(self.url) != has(self.urlSecretRef)
                      - fieldPath: .url
                        message: start url with http:// or https://
                        rule: "!has(self.url) || self.url.startsWith('http://') || self.url.startsWith('https://')"
                    file:
                      description: A local file. Only `weir run` reads these.
                      nullable: true
                      properties:
                        column:
                          description: The column or the JSON field that holds the members.
                          maxLength: 256
                          minLength: 1
                          nullable: true
                          type: string
                        escape:
                          description: Backslash, for a CSV that escapes as Spark, Redshift and MySQL do.
                          enum:
                          - Backslash
                          - null
                          nullable: true
                          type: string
                        format:
                          description: >-
                            Lines, CSV, JSONLines or Parquet. The first three may be compressed with gzip
                            or zstd.
                          enum:
                          - Lines
                          - CSV
                          - JSONLines
                          - Parquet
                          type: string
                        path:
                          description: |-
                            The file, a folder of parts, or a path with a `*` in its last part. A relative path starts at
                            the manifest's folder.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        realIds:
                          description: >-
                            Ids that look like a tool's markers, such as NULL or Total, and are members all
                            the same.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 32
                          nullable: true
                          type: array
                        settleTime:
                          description: >-
                            How long the parts of an export with no `_SUCCESS` must have stood still. The
                            default is 1m.
                          maxLength: 16
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 100ms, 90s, 2m or 1h30m
                            rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                      required:
                      - format
                      - path
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .column
                        message: name the column that holds the members
                        rule: "!(self.format in ['CSV', 'Parquet']) || has(self.column)"
                      - fieldPath: .escape
                        message: "only CSV has escapes: remove escape"
                        rule: self.format == 'CSV' || !has(self.escape)
                      - fieldPath: .column
                        message: "Lines has no columns: set format to CSV or JSONLines, or remove column"
                        rule: self.format != 'Lines' || !has(self.column)
                    growthLimit:
                      description: This cohort's own limit, in place of `spec.growthLimit`.
                      nullable: true
                      properties:
                        percent:
                          description: |-
                            By how much one version may be larger than the last: 100 lets it double. It may always gain
                            100 members, and an empty cohort may gain any number.
                          format: int32
                          maximum: 1000000.0
                          minimum: 0.0
                          type: integer
                      required:
                      - percent
                      type: object
                    http:
                      description: An export served over HTTP.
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
                        column:
                          description: The column or the JSON field that holds the members.
                          maxLength: 256
                          minLength: 1
                          nullable: true
                          type: string
                        escape:
                          description: Backslash, for a CSV that escapes as Spark, Redshift and MySQL do.
                          enum:
                          - Backslash
                          - null
                          nullable: true
                          type: string
                        format:
                          description: >-
                            Lines, CSV, JSONLines or Parquet. The first three may be compressed with gzip
                            or zstd.
                          enum:
                          - Lines
                          - CSV
                          - JSONLines
                          - Parquet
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
                        realIds:
                          description: >-
                            Ids that look like a tool's markers, such as NULL or Total, and are members all
                            the same.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 32
                          nullable: true
                          type: array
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
                      - format
                      type: object
                      x-kubernetes-validations:
                      - message: set one of url and urlSecretRef
                        rule: has(self.url) != has(self.urlSecretRef)
                      - fieldPath: .url
                        message: start url with http:// or https://
                        rule: "!has(self.url) || self.url.startsWith('http://') || self.url.startsWith('https://')"
                      - fieldPath: .column
                        message: name the column that holds the members
                        rule: "!(self.format in ['CSV', 'Parquet']) || has(self.column)"
                      - fieldPath: .escape
                        message: "only CSV has escapes: remove escape"
                        rule: self.format == 'CSV' || !has(self.escape)
                      - fieldPath: .column
                        message: "Lines has no columns: set format to CSV or JSONLines, or remove column"
                        rule: self.format != 'Lines' || !has(self.column)
                      - fieldPath: .bearerTokenSecretRef
                        message: use a bearer token or a username and password, not both
                        rule: "!has(self.bearerTokenSecretRef) || !(has(self.username) || has(self.passwordSecretRef))"
                    id:
                      description: The cohort's name in both indexes.
                      maxLength: 200
                      minLength: 1
                      type: string
                    interval:
                      description: How often this cohort is refreshed, in place of `spec.interval`.
                      maxLength: 16
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write a duration such as 100ms, 90s, 2m or 1h30m
                        rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                      - message: write 1s or more
                        rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('1s')"
                    objectStore:
                      description: An export in S3, Google Cloud Storage or Azure Blob Storage.
                      nullable: true
                      properties:
                        column:
                          description: The column or the JSON field that holds the members.
                          maxLength: 256
                          minLength: 1
                          nullable: true
                          type: string
                        credentialsSecretRef:
                          description: |-
                            A Secret whose keys are named like the provider's environment variables, such as
                            `AWS_ACCESS_KEY_ID`. Without it, requests are anonymous.
                          nullable: true
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        endpoint:
                          description: The address of a compatible server, such as MinIO.
                          maxLength: 512
                          nullable: true
                          pattern: ^https?://[^@]+$
                          type: string
                        escape:
                          description: Backslash, for a CSV that escapes as Spark, Redshift and MySQL do.
                          enum:
                          - Backslash
                          - null
                          nullable: true
                          type: string
                        format:
                          description: >-
                            Lines, CSV, JSONLines or Parquet. The first three may be compressed with gzip
                            or zstd.
                          enum:
                          - Lines
                          - CSV
                          - JSONLines
                          - Parquet
                          type: string
                        realIds:
                          description: >-
                            Ids that look like a tool's markers, such as NULL or Total, and are members all
                            the same.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 32
                          nullable: true
                          type: array
                        region:
                          description: The bucket's region, for S3.
                          maxLength: 64
                          nullable: true
                          type: string
                        settleTime:
                          description: >-
                            How long the parts of an export with no `_SUCCESS` must have stood still. The
                            default is 1m.
                          maxLength: 16
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 100ms, 90s, 2m or 1h30m
                            rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                        tls:
                          description: A private CA for `endpoint`.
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
                          description: |-
                            `s3://BUCKET/KEY`, `gs://BUCKET/KEY` or `az://CONTAINER/KEY`. For an export in parts, end it
                            with `/`, or put a `*` in its last part.
                          maxLength: 1200
                          type: string
                          x-kubernetes-validations:
                          - message: write s3://BUCKET/KEY, gs://BUCKET/KEY or az://CONTAINER/KEY
                            rule: self.matches('^(s3|gs|az)://[^/@:]+/.')
                      required:
                      - format
                      - url
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .column
                        message: name the column that holds the members
                        rule: "!(self.format in ['CSV', 'Parquet']) || has(self.column)"
                      - fieldPath: .escape
                        message: "only CSV has escapes: remove escape"
                        rule: self.format == 'CSV' || !has(self.escape)
                      - fieldPath: .column
                        message: "Lines has no columns: set format to CSV or JSONLines, or remove column"
                        rule: self.format != 'Lines' || !has(self.column)
                    postgres:
                      description: A query of Postgres that returns one column.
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
                        query:
                          description: One statement that returns one column. It runs in a read-only transaction.
                          maxLength: 65536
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
                      - query
                      type: object
                      x-kubernetes-validations:
                      - message: set one of url and urlSecretRef
                        rule: has(self.url) != has(self.urlSecretRef)
                      - fieldPath: .url
                        message: start url with postgres:// or postgresql://
                        rule: "!has(self.url) || self.url.startsWith('postgres://') || self.url.startsWith('postgresql://')"
                    removalLimit:
                      description: This cohort's own limit, in place of `spec.removalLimit`.
                      nullable: true
                      properties:
                        percent:
                          description: |-
                            The share of a cohort that one version may remove. Up to 100 members may go
                            whatever the share, but only 100 lets a cohort become empty.
                          format: int32
                          maximum: 100.0
                          minimum: 0.0
                          type: integer
                      required:
                      - percent
                      type: object
                    timeout:
                      description: How long the source may stay silent. The default is 30s, and 5m for a query.
                      maxLength: 16
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write a duration such as 100ms, 90s, 2m or 1h30m
                        rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                      - message: write 100ms or more
                        rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('100ms')"
                  required:
                  - id
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of http, postgres, clickhouse, objectStore, amplitude and file
                    rule: "[has(self.http), has(self.postgres), has(self.clickhouse), has(self.objectStore), has(self.amplitude), has(self.file)].exists_one(set, set)"
                maxItems: 1000
                nullable: true
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              cohortsFrom:
                description: More cohorts, from a table.
                nullable: true
                properties:
                  clickhouse:
                    description: Queries of ClickHouse. In `membersQuery`, `{cohort:String}` is the cohort's id.
                    nullable: true
                    properties:
                      membersQuery:
                        description: One statement that returns the members of one cohort.
                        maxLength: 65536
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
                      query:
                        description: |-
                          One statement that returns each cohort's id, and optionally its version. A cohort whose
                          version has not changed is not read.
                        maxLength: 65536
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
                    - membersQuery
                    - query
                    type: object
                    x-kubernetes-validations:
                    - message: set one of url and urlSecretRef
                      rule: has(self.url) != has(self.urlSecretRef)
                    - fieldPath: .url
                      message: start url with http:// or https://
                      rule: "!has(self.url) || self.url.startsWith('http://') || self.url.startsWith('https://')"
                    - fieldPath: .membersQuery
                      message: write {cohort:String} where the cohort's id goes
                      rule: self.membersQuery.contains('{cohort:')
                  dropLimit:
                    default:
                      percent: 50
                    description: Holds a list that drops too many cohorts.
                    properties:
                      percent:
                        description: |-
                          The share of the cohorts that one list may drop. One may go whatever the share, but only 100
                          lets the list become empty.
                        format: int32
                        maximum: 100.0
                        minimum: 0.0
                        type: integer
                    required:
                    - percent
                    type: object
                  postgres:
                    description: Queries of Postgres. In `membersQuery`, `$1` is the cohort's id.
                    nullable: true
                    properties:
                      membersQuery:
                        description: One statement that returns the members of one cohort.
                        maxLength: 65536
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
                      query:
                        description: |-
                          One statement that returns each cohort's id, and optionally its version. A cohort whose
                          version has not changed is not read.
                        maxLength: 65536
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
                    - membersQuery
                    - query
                    type: object
                    x-kubernetes-validations:
                    - message: set one of url and urlSecretRef
                      rule: has(self.url) != has(self.urlSecretRef)
                    - fieldPath: .url
                      message: start url with postgres:// or postgresql://
                      rule: "!has(self.url) || self.url.startsWith('postgres://') || self.url.startsWith('postgresql://')"
                    - fieldPath: .membersQuery
                      message: write $1 where the cohort's id goes
                      rule: self.membersQuery.contains('$1')
                  timeout:
                    description: How long a query may stay silent. The default is 5m.
                    maxLength: 16
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 100ms, 90s, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                    - message: write 100ms or more
                      rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('100ms')"
                type: object
                x-kubernetes-validations:
                - message: set exactly one of postgres and clickhouse
                  rule: has(self.postgres) != has(self.clickhouse)
              diff:
                default:
                  memory: 192Mi
                  scanCount: 1000
                description: What a refresh may use.
                properties:
                  memory:
                    default: 192Mi
                    description: >-
                      Memory for all of the worker's refreshes together. The rest spills to scratch
                      space.
                    maxLength: 20
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write a size such as 192Mi or 1Gi
                      rule: string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$')
                    - message: write 1Mi or more
                      rule: "!string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$') || quantity(string(self)).compareTo(quantity('1Mi')) >= 0"
                  scanCount:
                    default: 1000
                    description: The COUNT of each scan page.
                    format: int32
                    maximum: 10000.0
                    minimum: 1.0
                    type: integer
                type: object
              growthLimit:
                description: Holds a version that grows too much.
                nullable: true
                properties:
                  percent:
                    description: |-
                      By how much one version may be larger than the last: 100 lets it double. It may always gain
                      100 members, and an empty cohort may gain any number.
                    format: int32
                    maximum: 1000000.0
                    minimum: 0.0
                    type: integer
                required:
                - percent
                type: object
              history:
                description: >-
                  Keeps each publication's changes in Redis, for other programs and for `weir
                  rollback`.
                nullable: true
                properties:
                  maxBytes:
                    default: 256Mi
                    description: The most that one cohort's history holds. Past that its oldest changes go early.
                    maxLength: 20
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write a size such as 192Mi or 1Gi
                      rule: string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$')
                    - message: write 1Mi or more
                      rule: "!string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$') || quantity(string(self)).compareTo(quantity('1Mi')) >= 0"
                  retention:
                    default: 24h
                    description: For how long a change is kept.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 100ms, 90s, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                    - message: write 1s or more
                      rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('1s')"
                type: object
              interval:
                default: 2m
                description: How often each cohort is refreshed.
                maxLength: 16
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 100ms, 90s, 2m or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$')
                - message: write 1s or more
                  rule: "!self.matches('^([0-9]{1,6}(ms|s|m|h))+$') || duration(self) >= duration('1s')"
              keyTemplates:
                description: The names of the keys. They cannot change.
                nullable: true
                properties:
                  members:
                    description: The set of a cohort's members. The default is `NAME:cohort:<cohort>`.
                    maxLength: 256
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write <cohort> exactly once, with text of your own beside it, and no <member>
                      rule: >-
                        size(self.split('<cohort>')) == 2 && self != '<cohort>' &&
                        !self.contains('<member>')
                  memberships:
                    description: The set of a member's cohort ids. The default is `NAME:member:<member>`.
                    maxLength: 256
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write <member> exactly once, with text of your own beside it, and no <cohort>
                      rule: >-
                        size(self.split('<member>')) == 2 && self != '<member>' &&
                        !self.contains('<cohort>')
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
              prune:
                default: false
                description: Whether a cohort taken off the list leaves both indexes.
                type: boolean
              publish:
                default: Incremental
                description: >-
                  Incremental changes the live set in small steps. Atomic stages a whole set and
                  swaps it in.
                enum:
                - Incremental
                - Atomic
                type: string
              redis:
                description: The Redis that holds both indexes.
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
              removalLimit:
                default:
                  percent: 50
                description: Holds a version that removes too much.
                properties:
                  percent:
                    description: |-
                      The share of a cohort that one version may remove. Up to 100 members may go
                      whatever the share, but only 100 lets a cohort become empty.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                required:
                - percent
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
            - redis
            type: object
            x-kubernetes-validations:
            - fieldPath: .keyTemplates
              message: "keyTemplates names stored data and cannot change: create another resource"
              rule: "has(self.keyTemplates) ? has(oldSelf.keyTemplates) && self.keyTemplates == oldSelf.keyTemplates : !has(oldSelf.keyTemplates)"
            - fieldPath: .cohorts
              message: set cohorts, cohortsFrom or both
              rule: has(self.cohorts) || has(self.cohortsFrom)
          status:
            default: {}
            description: The state of the resource and of each cohort.
            properties:
              awaitingApproval:
                description: "What `weir approve` takes now: digests of held versions, or `resend:BATCH` and `drop:BATCH`."
                items:
                  type: string
                type: array
              cohortCounts:
                additionalProperties:
                  format: int64
                  type: integer
                description: How many cohorts are in each state.
                type: object
              cohorts:
                description: >-
                  Each cohort of `spec.cohorts`, and up to 50 others. The unhealthy ones come
                  first.
                items:
                  description: The state of one cohort.
                  properties:
                    digest:
                      description: The digest of the last version published.
                      nullable: true
                      type: string
                    heldDigest:
                      description: The digest to approve, while a version is held.
                      nullable: true
                      type: string
                    id:
                      description: The cohort's id.
                      type: string
                    members:
                      description: The size of the last version published.
                      format: int64
                      nullable: true
                      type: integer
                    message:
                      description: The cause and the fix.
                      nullable: true
                      type: string
                    reason:
                      description: Why it is not Synced.
                      nullable: true
                      type: string
                    state:
                      description: How its last refresh ended.
                      enum:
                      - Failed
                      - Held
                      - Repairing
                      - Loading
                      - Pruning
                      - Orphaned
                      - Synced
                      type: string
                  required:
                  - id
                  - state
                  type: object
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
              members:
                description: The members of all cohorts together. Absent while any cohort's size is unknown.
                format: int64
                nullable: true
                type: integer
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
        title: CohortSync
        type: object
        x-kubernetes-validations:
        - message: "metadata.name becomes a label: write 63 characters at most"
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
