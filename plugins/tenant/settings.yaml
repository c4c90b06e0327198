# Save as tenant.yaml beside tenant.wasm.
config: {} # Such as {budget: 64, registry: "https://registry.example.com"}
allow:
  crds: [tenants.examples.berth.dev]
  webhooks: true
  http: ["registry.example.com:443"]
  rules:
    - {apiGroups: [examples.berth.dev], resources: [tenants], verbs: [get, list, watch, patch]}
    - {apiGroups: [examples.berth.dev], resources: [tenants/status], verbs: [patch]}
    - {apiGroups: [""], resources: [namespaces, resourcequotas, secrets], verbs: [get, list, watch, create, patch, delete]}
    - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [get, list, watch, create, patch, delete]}
    - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [admin], verbs: [bind]}
