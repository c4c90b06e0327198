name: a gadget gets its children and its status, from the fields that are projected
given:
  env: {GREETING: hi, MOTTO: there}
  objects:
    - {apiVersion: frozen.example/v1, kind: Gadget, metadata: {name: a, namespace: frozen}, spec: {colour: red, weight: 1}}
  children:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: a-kept, namespace: frozen, labels: {role: copy}}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: a-old, namespace: frozen, labels: {role: copy}}}
  errors:
    - object: ConfigMap frozen/invalid
      verb: create
      code: 422
      reason: Invalid
      causes: [{field: data, reason: FieldValueInvalid, message: bad key}]
expect:
  writes:
    - patch: Gadget frozen/a
      body:
        - op: add
          path: /metadata/finalizers
          value:
            - berth.dev/gadgets
    - apply: ConfigMap frozen/a-copy
      body:
        data:
          spec: "{\"colour\":\"red\"}"
          words: hi there
        metadata:
          labels:
            role: copy
    - create: ConfigMap frozen/a-once
      body:
        metadata:
          labels:
            role: copy
    - create: ConfigMap frozen/a-note
      body:
        metadata:
          labels:
            note: a
    - update: ConfigMap frozen/a-note
      body:
        data:
          read: "true"
        metadata:
          labels:
            note: a
    - delete: ConfigMap frozen/a-note
    - patch: Gadget frozen/a
      subresource: status
      body:
        status:
          conditions:
            - lastTransitionTime: "2025-01-01T00:00:00Z"
              message: it has a copy
              observedGeneration: 1
              reason: Copied
              status: "True"
              type: Ready
          refused: data
    - delete: ConfigMap frozen/a-old
  answer: done
---
name: only a projected field wakes a gadget, a refused write is retried, and children go with it
given:
  objects:
    - &a {apiVersion: frozen.example/v1, kind: Gadget, metadata: {name: a, namespace: frozen}, spec: {colour: red}}
  errors: [{object: ConfigMap frozen/invalid, code: 422, reason: Invalid}]
steps:
  - name: it is made
    expect:
      woken: [main frozen/a]
      metrics: {sizes: 3}
      objects:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: a-copy, namespace: frozen}, data: {words: hello for ever}}
      absent: [ConfigMap frozen/a-note]
  - apply: [{<<: *a, metadata: {name: a, namespace: frozen, annotations: {unread: "true"}}}]
    expect: {woken: [], writes: [], events: [], http: []}
  - errors:
      - {object: ConfigMap frozen/a-copy, verb: apply, times: 1, code: 403, reason: Forbidden}
      - {object: ConfigMap frozen/invalid, code: 422, reason: Invalid}
    apply: [{<<: *a, spec: {colour: blue}}]
    run: once
    expect:
      answers: {main frozen/a: error}
  - wait: 1s
    request: {method: GET, path: /all, headers: {accept: text/plain}, user: ann, groups: [staff]}
    run: quiet
    expect:
      response: {status: 200, body: '/all: ["a"]'}
      objects:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: a-copy, namespace: frozen}, data: {spec: '{"colour":"blue"}'}}
  - delete: [Gadget frozen/a]
    expect:
      absent: [Gadget frozen/a, ConfigMap frozen/a-copy, ConfigMap frozen/a-once]
---
name: gadgets are judged, painted and converted
given:
  objects:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: taken, namespace: frozen, labels: {role: copy}}}
steps:
  - admit:
      webhook: guard
      object: &new {apiVersion: frozen.example/v1, kind: Gadget, metadata: {name: new, namespace: frozen}, spec: {weight: 1}}
      oldObject: *new
      operation: UPDATE
      dryRun: true
      user: ann
      uid: "7"
      groups: [staff]
      extra: {scopes: [all]}
    run: none
    expect:
      admission: {answer: allow, warnings: [UPDATE is allowed]}
  - admit: {webhook: guard, object: {<<: *new, metadata: {name: taken, namespace: frozen}}}
    expect:
      admission: {answer: deny, causes: [{field: metadata.name}]}
  - admit: {webhook: guard, object: {<<: *new, metadata: {name: taken, namespace: frozen, labels: {exempt: "true"}}}}
    expect:
      admission: {answer: skipped}
  - admit: {webhook: paint, object: *new}
    expect:
      admission: {answer: allow, object: {spec: {colour: grey, weight: 1}}}
  - convert: {apiVersion: frozen.example/v2, objects: [{<<: *new, spec: {colour: red}}]}
    expect:
      conversion: {objects: [{spec: {shade: red}}]}
