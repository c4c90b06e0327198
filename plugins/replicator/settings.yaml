# Save as replicator.yaml beside replicator.wasm.
config:
  secrets: false # With true, add secrets to the second rule.
allow:
  rules:
    - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
    - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
