# Save as reloader.yaml beside reloader.wasm.
allow:
  rules:
    - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
    - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, patch]}
