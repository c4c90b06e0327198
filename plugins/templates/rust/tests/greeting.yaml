name: a Greeting gets a ConfigMap and a status
given:
  objects:
    - apiVersion: example.com/v1
      kind: Greeting
      metadata: {name: world, namespace: default}
      spec: {name: World}
expect:
  writes:
    - apply: ConfigMap default/world
      body:
        data:
          message: Hello, World!
    - patch: Greeting default/world
      subresource: status
      body:
        status:
          message: Hello, World!
  answer: done
