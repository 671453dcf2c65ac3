---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workerreports.weir.dev
spec:
  group: weir.dev
  names:
    kind: WorkerReport
    plural: workerreports
    singular: workerreport
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Internal to Weir: worker pods report here, and the operator turns that into status."
        properties:
          spec:
            description: What the pods of one resource last reported.
            properties:
              reports:
                additionalProperties:
                  type: string
                description: Each pod's report as JSON, by the pod's name.
                type: object
            type: object
        required:
        - spec
        title: WorkerReport
        type: object
    served: true
    storage: true
