name: a pointer wakes the key that it names, and one that names none is reported
given:
  objects:
    - {apiVersion: v1, kind: ServiceAccount, metadata: {name: frozen, namespace: frozen}}
steps:
  - apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: p, namespace: frozen, labels: {role: pointer}}, data: {to: sum}}
    expect:
      woken: [main frozen/sum]
      objects:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: sum, namespace: frozen}, data: {pointers: '["p"]', accounts: '["frozen"]'}}
  - apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: q, namespace: frozen, labels: {role: pointer}}}
    expect:
      answers: {mapper ConfigMap frozen/q: error}
---
name: a call that the sandbox stops is expected by its cause
given:
  key: frozen/a
  config:
    descriptor: {mapper: true, controllers: [{name: main, mapped: true}]}
    steps: [{do: leak, args: 100000000}]
expect:
  answer: {trap: memory}
