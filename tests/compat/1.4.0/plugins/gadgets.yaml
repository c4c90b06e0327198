# Has a projection, a CRD with two versions, both kinds of webhook, and a handler.
module: gadgets.wasm
namespaceSelector: {matchLabels: {team: frozen}}
env: {GREETING: hello}
envFromConfig: {MOTTO: motto}
failureEvents: true
limits: {cache: 16Mi, cpu: 10s}
handler: {public: true}
allow:
  crds: [gadgets.frozen.example]
  webhooks: true
  systemWebhooks: false
  members: true
  rules:
    - {apiGroups: [frozen.example], resources: [gadgets, gadgets/status], verbs: [get, list, watch, patch]}
    - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, patch, delete, deletecollection]}
config:
  quiet: true
  motto: for ever
  descriptor:
    version: 1.4.0
    handler: true
    crds:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: gadgets.frozen.example}
        spec:
          group: frozen.example
          scope: Namespaced
          names: {kind: Gadget, plural: gadgets, singular: gadget}
          versions:
            - &version
              name: v1
              served: true
              storage: true
              subresources: {status: {}}
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
            - {<<: *version, name: v2, storage: false}
    watches:
      - name: gadgets
        apiVersion: frozen.example/v1
        kind: Gadget
        fieldSelector: metadata.name!=ignored
        projection: [spec.colour, spec.member, 'metadata.labels["frozen.example/size"]']
      - {name: copies, apiVersion: v1, kind: ConfigMap, labelSelector: role=copy}
      - {name: remote, apiVersion: v1, kind: ConfigMap, labelSelector: role=remote, members: true}
    controllers:
      - {name: main, primary: gadgets, owns: [copies, remote], finalizer: plugin, wakeOnOwnWrites: false}
    writes:
      - {apiVersion: v1, kind: ConfigMap, verbs: [create, update, patch, delete, deletecollection]}
      - {apiVersion: v1, kind: ConfigMap, members: true, verbs: [create, patch, delete]}
      - {apiVersion: frozen.example/v1, kind: Gadget, subresource: status, verbs: [patch]}
    webhooks:
      - name: guard
        type: validating
        apiVersion: frozen.example/v1
        kind: Gadget
        operations: [CREATE, UPDATE, DELETE]
        namespaceSelector: "!unguarded"
        objectSelector: "!exempt"
        matchConditions: [{name: people, expression: "request.userInfo.username != 'nobody'"}]
        failurePolicy: Fail
        timeoutSeconds: 20
        reads: [copies]
      - {name: paint, type: mutating, apiVersion: frozen.example/v1, kind: Gadget, reinvocationPolicy: IfNeeded}
    conversions:
      - {apiVersions: [frozen.example/v1, frozen.example/v2], kind: Gadget, resource: gadgets, optional: false}
  steps:
    - {do: answer, if: {value: "${function}", differs: reconcile}, args: {result: done, prune: true}}
    - {do: env, as: env}
    - do: api.apply
      args: {<<: &map {apiVersion: v1, kind: ConfigMap, namespace: "${key.namespace}"}, name: "${key.name}-copy", child: true, replace: true, ownerReferenceIfPossible: true}
      body:
        metadata: {labels: {role: copy}}
        data: {spec: "${object.spec|text}", words: "${env.value.GREETING} ${env.value.MOTTO}"}
    - do: api.apply
      if: ${object.spec.member}
      args: {<<: *map, name: "${key.name}-remote", member: "${object.spec.member}", child: true, ownerReferenceIfPossible: true}
      body: {metadata: {labels: {role: remote}}}
    - {do: api.create, args: {<<: *map, name: "${key.name}-once", child: true, once: true}, body: {metadata: {labels: {role: copy}}}}
    - {do: api.keep, args: {<<: *map, name: "${key.name}-kept"}}
    - {do: api.create, as: note, args: {<<: *map, name: "${key.name}-note"}, body: {metadata: {labels: {note: "${key.name}"}}}}
    - {do: api.update, args: *map, body: {metadata: "${note.value.metadata}", data: {read: "true"}}}
    - {do: api.delete-collection, args: {<<: *map, labelSelector: "note=${key.name}", propagation: Background}}
    - {do: api.create, as: refused, mayFail: true, args: {<<: *map, name: invalid}, body: {data: {"a b": c}}}
    - do: api.set-status
      args:
        fields: {refused: "${refused.error.causes.0.field}"}
        conditions: [{type: Ready, status: "True", reason: Copied, message: it has a copy}]
    - {do: metric, args: {name: sizes, type: histogram, value: 3, buckets: [[1, 1], [null, 1]]}}
    - {do: answer, args: {result: done, prune: true}}
  handler:
    - {do: cache.list, as: all, args: {watch: gadgets}}
    - {do: answer, args: {status: 200, body: "${path}: ${all.names}"}}
  webhooks:
    guard:
      - {do: cache.get, as: taken, args: {watch: copies, namespace: "${namespace}", name: "${name}"}}
      - do: answer
        if: ${taken.value}
        args: {result: deny, message: taken, causes: [{field: metadata.name, message: a copy has it, reason: FieldValueDuplicate}]}
      - {do: answer, args: {result: allow, warnings: ["${operation} is allowed"]}}
    paint:
      - {do: answer, unless: "${object.spec.colour}", args: {result: allow, unchanged: {spec: {}}, object: {spec: {colour: grey}}}}
  conversion:
    - {do: answer, if: {value: "${apiVersion}", equals: frozen.example/v2}, args: {spec: {shade: "${object.spec.colour}"}}}
    - {do: answer, args: {spec: {colour: "${object.spec.shade}"}}}
