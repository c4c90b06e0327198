# Save as functions.yaml beside functions.wasm.
config:
  namespace: default
namespaces: [default]
allow:
  http: [10.244.0.0/16] # Your cluster's Pod network.
  rules:
    - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
    - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
