apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenants.examples.berth.dev
spec:
  group: examples.berth.dev
  scope: Cluster
  names: {kind: Tenant, plural: tenants, singular: tenant}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: CPU, type: integer, jsonPath: .spec.cpu}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63, pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"}
            spec:
              type: object
              required: [cpu]
              properties:
                cpu:
                  description: The cores that the Pods in its namespace may request together.
                  type: integer
                  minimum: 0
                admins:
                  description: The users who administer its namespace.
                  type: array
                  items: {type: string, minLength: 1}
            status:
              type: object
              properties:
                registry:
                  description: A hash of the URL at which it was last registered.
                  type: string
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
    - name: v2beta1
      served: true
      storage: false
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: CPU, type: integer, jsonPath: .spec.quota.cpu}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63, pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"}
            spec:
              type: object
              required: [quota]
              properties:
                quota:
                  type: object
                  required: [cpu]
                  properties:
                    cpu:
                      description: The cores that the Pods in its namespace may request together.
                      type: integer
                      minimum: 0
                administrators:
                  description: The users who administer its namespace.
                  type: array
                  items: {type: string, minLength: 1}
            status:
              type: object
              properties:
                registry:
                  description: A hash of the URL at which it was last registered.
                  type: string
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
