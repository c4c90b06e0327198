# Settings whose module is in a registry.
module: oci://registry.example/frozen/stamper:1
keys:
  - |
    -----BEGIN PUBLIC KEY-----
    MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEH66hYdv2QVUom6/A0SYu9aWR7PEe
    gKzCHTApim/Ol1BNU2yIVPEWgCObn5UxwSt6b22rDvI9f3g+dMd4AjXPkw==
    -----END PUBLIC KEY-----
namespaces: [frozen]
config:
  quiet: true
  descriptor:
    watches: [{name: main, apiVersion: v1, kind: ConfigMap, labelSelector: stamp=stamper}]
    controllers: [{name: main, primary: main}]
    writes: [{apiVersion: v1, kind: ConfigMap, verbs: [patch]}]
  steps:
    - do: api.patch
      args: {apiVersion: v1, kind: ConfigMap, namespace: "${key.namespace}", name: "${key.name}"}
      body: {data: {stamp: pulled}}
