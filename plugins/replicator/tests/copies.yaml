name: copies follow their source and the namespaces' labels
given:
  objects:
    - {apiVersion: v1, kind: Namespace, metadata: {name: team-a, labels: {tier: team}}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: team-b}}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: proxy, annotations: {berth.dev/replicate-to: tier=team}}
      data: {url: one, old: x}
steps:
  - expect:
      writes: [{apply: ConfigMap team-a/proxy}]

  - name: a key that the source drops leaves the copy
    apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: proxy}, data: {old: null}}]
    expect:
      objects: [{apiVersion: v1, kind: ConfigMap, metadata: {namespace: team-a, name: proxy}, data: {url: one, old: null}}]

  - name: the label moves
    apply:
      - {apiVersion: v1, kind: Namespace, metadata: {name: team-a, labels: {tier: null}}}
      - {apiVersion: v1, kind: Namespace, metadata: {name: team-b, labels: {tier: team}}}
    expect:
      writes: [{apply: ConfigMap team-b/proxy}, {delete: ConfigMap team-a/proxy}]

  - delete: [ConfigMap default/proxy]
    expect:
      absent: [ConfigMap team-b/proxy]
