# A story has no member clusters, so this shows only which controllers run.
name: a TypeConfig starts a controller for its kind, and stops it when it goes
given:
  objects:
    - {apiVersion: examples.berth.dev/v1, kind: TypeConfig, metadata: {name: maps}, spec: {apiVersion: v1, kind: ConfigMap}}
steps:
  - expect:
      objects:
        - apiVersion: examples.berth.dev/v1
          kind: TypeConfig
          metadata: {name: maps}
          status:
            conditions: [{type: Ready, status: "True", reason: Propagating}]

  - apply: [{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: a, labels: {berth.dev/propagate: "true"}}}]
    expect:
      woken: [configmap-2e8a0a49 default/a]

  - delete: [TypeConfig maps]

  - apply: [{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: a}, data: {b: c}}]
    expect:
      woken: []
