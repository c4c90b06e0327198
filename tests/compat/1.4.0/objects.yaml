# Every field of both kinds. The second grant has those that the first cannot.
apiVersion: berth.dev/v1
kind: PluginGrant
metadata: {name: stamper}
spec:
  from: {namespace: frozen}
  group: frozen
  sources: [registry.example/frozen]
  keys:
    - |
      -----BEGIN PUBLIC KEY-----
      MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE67tKFuBGL56V0Nz7mh3N2Nyev9wQ
      TDaVuCy0Loe3lS7hS4fpPXfL/BVMeROM2OxwKD5QcTsNgXqiC3ZMLmp9Ig==
      -----END PUBLIC KEY-----
  namespaceSelector:
    matchLabels: {team: frozen}
    matchExpressions: [{key: stage, operator: NotIn, values: [closed]}]
  serviceAccount: frozen/frozen
  limits: {memory: 32Mi, cache: 16Mi, cpu: 10s, timeout: 1m, writesPerSecond: 100}
  handler: {public: false, serveStale: true}
  allow:
    rules:
      - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch]}
      - {apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch], resourceNames: [frozen]}
    crds: [gadgets.frozen.example]
    members: true
    webhooks: true
    systemWebhooks: false
    http: [a.example, {host: "*.b.example:443"}]
---
apiVersion: berth.dev/v1
kind: PluginGrant
metadata: {name: unused}
spec:
  from: {namespace: frozen}
  sources: ["oci://registry.example/frozen/"]
  namespaces: [frozen]
  limits: {memory: 33554432}
  allow:
    http: [{host: 192.0.2.0/24, ca: /authorities/ca.crt}]
---
apiVersion: berth.dev/v1
kind: Plugin
metadata: {name: stamper, namespace: frozen}
spec:
  module: oci://registry.example/frozen/stamper:1
  pullSecret: registry
  configFrom:
    motto: {secretKeyRef: {name: words, key: motto}}
  env: {GREETING: hello}
  envFromConfig: {MOTTO: motto}
  workers: 2
  resync: 1h30m
  logLevel: debug
  paused: false
  retire: false
  dryRun: false
  config:
    quiet: true
    descriptor:
      watches: [{name: main, apiVersion: v1, kind: ConfigMap, labelSelector: stamp=stamper}]
      controllers: [{name: main, primary: main}]
      writes: [{apiVersion: v1, kind: ConfigMap, verbs: [patch]}]
    steps:
      - {do: fail, if: "${object.data.poison}", args: poisoned}
      - {do: env, as: env}
      - do: api.patch
        unless: ${gone}
        args: {apiVersion: v1, kind: ConfigMap, namespace: "${key.namespace}", name: "${key.name}"}
        body: {data: {stamp: "${env.value.GREETING} ${env.value.MOTTO}"}}
