# Save as propagator.yaml beside propagator.wasm.
allow:
  members: true
  rules:
    - {apiGroups: [examples.berth.dev], resources: [typeconfigs], verbs: [get, list, watch]}
    - {apiGroups: [examples.berth.dev], resources: [typeconfigs/status], verbs: [patch]}
    # One such rule for each kind that a TypeConfig may name.
    - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
