apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: foos.samplecontroller.k8s.io
  annotations:
    # The API server demands this of every group that ends in k8s.io.
    api-approved.kubernetes.io: unapproved, an example
spec:
  group: samplecontroller.k8s.io
  scope: Namespaced
  names: {kind: Foo, plural: foos, singular: foo}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Deployment, type: string, jsonPath: .spec.deploymentName}
        - {name: Replicas, type: integer, jsonPath: .spec.replicas}
        - {name: Available, type: integer, jsonPath: .status.availableReplicas}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [deploymentName]
              properties:
                deploymentName:
                  type: string
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
                replicas: {type: integer, format: int32, minimum: 0}
            status:
              type: object
              properties:
                availableReplicas: {type: integer, format: int32}
