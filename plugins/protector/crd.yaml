apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: profiles.examples.berth.dev
spec:
  group: examples.berth.dev
  scope: Cluster
  names: {kind: Profile, plural: profiles, singular: profile}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              description: Whatever Workloads share. The plugin does not read it.
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.examples.berth.dev
spec:
  group: examples.berth.dev
  scope: Namespaced
  names: {kind: Workload, plural: workloads, singular: workload}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Profile, type: string, jsonPath: .spec.profile}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                profile:
                  description: The name of the Profile that this Workload uses.
                  type: string
