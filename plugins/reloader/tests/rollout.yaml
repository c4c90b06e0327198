name: a Deployment rolls when its ConfigMap's data changes
given:
  objects:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: greeter}, data: {GREETING: hello}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: other}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: greeter, annotations: {berth.dev/reload: "true"}}
      spec:
        selector: {matchLabels: {app: greeter}}
        template:
          metadata: {labels: {app: greeter}}
          spec:
            containers: [{name: greeter, image: "nginx:latest", envFrom: [{configMapRef: {name: greeter}}]}]
steps:
  - name: it is recorded, and does not roll
    expect:
      writes: [{patch: Deployment default/greeter}]
      events: []

  - apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: other}, data: {a: b}}]
    expect:
      woken: []

  - apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: greeter}, data: {GREETING: hi}}]
    expect:
      writes: [{patch: Deployment default/greeter}]
      events: [{reason: Reloaded}]
