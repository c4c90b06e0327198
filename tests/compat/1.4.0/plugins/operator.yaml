# Has a mapper, a role and a single instance. It counts the ConfigMaps that point to each name.
module: gadgets.wasm
namespaces: [frozen]
limits: {cpu: 10s}
allow:
  rules: &role
    - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch]}
    - {apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch]}
config:
  quiet: true
  descriptor:
    mapper: true
    single: true
    role: *role
    watches:
      - {name: pointers, apiVersion: v1, kind: ConfigMap, labelSelector: role=pointer, mapped: true, indexes: [{name: to, mapped: true}]}
    controllers: [{name: main, mapped: true}]
  mapper:
    - {do: fail, unless: "${object.data.to}", args: it points nowhere}
    - do: answer
      args:
        keys: [{controller: main, namespace: "${object.metadata.namespace}", name: "${object.data.to}"}]
        indexes: [{index: to, values: ["${object.data.to}"]}]
  steps:
    - {do: cache.by-index, as: pointers, args: {watch: pointers, index: to, value: "${key.name}"}}
    - {do: cache.list, as: accounts, args: {apiVersion: v1, kind: ServiceAccount, start: {namespaces: [frozen], metadataOnly: true}}}
    - do: api.request
      as: reply
      args:
        method: PATCH
        path: /api/v1/namespaces/frozen/configmaps/${key.name}
        query: {fieldManager: counter, force: "true"}
        contentType: application/apply-patch+yaml
      body:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${key.name}"}
        data: {pointers: "${pointers.names|text}", accounts: "${accounts.names|text}"}
    - {do: fail, if: {value: "${reply.value.status}", above: 299}, args: "${reply.value.body}"}
