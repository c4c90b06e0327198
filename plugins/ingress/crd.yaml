apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: redirects.examples.berth.dev
spec:
  group: examples.berth.dev
  scope: Namespaced
  names: {kind: Redirect, plural: redirects, singular: redirect}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Host, type: string, jsonPath: .spec.host}
        - {name: To, type: string, jsonPath: .spec.to}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [host, to]
              properties:
                host: {type: string, description: The host whose requests are redirected.}
                to: {type: string, description: An http or https URL.}
                permanent: {type: boolean, description: Answer 308 and not 307.}
