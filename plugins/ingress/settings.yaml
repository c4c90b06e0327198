# Save as ingress.yaml beside ingress.wasm.
config:
  output: default/nginx-conf
  settings: default/nginx-settings
  redirects: false # With true, install crd.yaml and add a rule to read redirects.examples.berth.dev.
allow:
  rules:
    - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch]}
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
    - {apiGroups: [""], resources: [services, secrets], verbs: [get, list, watch]}
    - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch]}
