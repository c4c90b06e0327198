name: a Greeting gets a ConfigMap and a status
given:
  objects:
    - apiVersion: example.com/v1
      kind: Greeting
      metadata: {name: world, namespace: default}
      spec: {name: World}
expect:
  writes:
    - create: ConfigMap default/world
      body:
        data:
          message: Hello, World!
    - update: Greeting default/world
      subresource: status
      body:
        status:
          message: Hello, World!
  answer: done
---
name: the ConfigMap is mended, and goes with its Greeting
given:
  env: {SALUTATION: Ahoy}
  objects:
    - {apiVersion: example.com/v1, kind: Greeting, metadata: {name: world}, spec: {name: World}}
steps:
  - name: it is made

  - name: someone edits it
    apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: world}, data: {message: Go away}}
    expect:
      woken: [greeting default/world]
      writes:
        - update: ConfigMap default/world
      objects:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: world}, data: {message: "Ahoy, World!"}}

  - delete: [Greeting default/world]
    expect:
      absent: [ConfigMap default/world]
