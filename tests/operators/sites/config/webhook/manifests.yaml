---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
webhooks:
- name: msite-v1.kb.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-web-example-com-v1-site
  failurePolicy: Fail
  sideEffects: None
  rules:
  - apiGroups: [web.example.com]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [sites]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
- name: vsite-v1.kb.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-web-example-com-v1-site
  failurePolicy: Fail
  sideEffects: None
  rules:
  - apiGroups: [web.example.com]
    apiVersions: [v1]
    operations: [CREATE, UPDATE, DELETE]
    resources: [sites]
