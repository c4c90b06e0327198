# Save as protector.yaml beside protector.wasm.
allow:
  rules:
    - {apiGroups: [examples.berth.dev], resources: [profiles], verbs: [get, list, watch, patch]}
    - {apiGroups: [examples.berth.dev], resources: [workloads], verbs: [get, list, watch]}
