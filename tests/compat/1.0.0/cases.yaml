name: a source gets its finalizer and a copy, and an old child is pruned
given:
  controller: main
  key: frozen/a
  time: 2030-01-02T03:04:05Z
  seed: "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
  causes: [modified, dependency]
  failures: 1
  objects:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: a, namespace: frozen, labels: {role: source}}
      data: {colour: red}
  children:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: frozen, labels: {role: copy}}}
expect:
  writes:
    - patch: ConfigMap frozen/a
      body:
        - op: add
          path: /metadata/finalizers
          value:
            - berth.dev/frozen
    - create: ConfigMap frozen/a-note
      body:
        data:
          time: "1893553445000000000"
    - patch: ConfigMap frozen/a-note
      body:
        data:
          chance: "[31, 188, 112, 160]"
    - delete: ConfigMap frozen/a-note
    - apply: ConfigMap frozen/a-copy
      body:
        data:
          colour: red
          greeting: hello
        metadata:
          labels:
            role: copy
    - delete: ConfigMap frozen/old
  events:
    - type: Normal
      reason: Copied
      message: it has a copy
  answer:
    requeue: 1h
---
name: a source that is being deleted loses its copy and its finalizer
given:
  objects:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: a
        namespace: frozen
        labels: {role: source}
        deletionTimestamp: 2025-01-01T00:00:00Z
        finalizers: [berth.dev/frozen]
  children:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: a-copy, namespace: frozen, labels: {role: copy}}}
expect:
  writes:
    - delete: ConfigMap frozen/a-copy
    - patch: ConfigMap frozen/a
      body:
        - op: add
          path: /metadata/finalizers
          value: []
  answer: done
---
name: a refused write is the plugin's error
given:
  objects:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: a, namespace: frozen, labels: {role: source}, finalizers: [berth.dev/frozen]}
  errors:
    - {object: ConfigMap frozen/a-note, code: 403, reason: Forbidden, message: exceeded quota}
expect:
  answer:
    error: exceeded quota
---
name: a call that fails itself keeps its words
given:
  config: {greeting: hi}
  objects:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: a, namespace: frozen, labels: {role: source}, finalizers: [berth.dev/frozen]}
      data: {fail: "yes"}
expect:
  answer:
    error: asked to fail
