# Save as sample.yaml beside sample.wasm.
allow:
  rules:
    - {apiGroups: [samplecontroller.k8s.io], resources: [foos], verbs: [get, list, watch]}
    - {apiGroups: [samplecontroller.k8s.io], resources: [foos/status], verbs: [patch]}
    - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
