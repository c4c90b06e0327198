module: frozen.wasm
sha256: 78d885b97ee0f8490188663709c1279f83494fabaf0a0bda888c58a532123aa8
config: {greeting: hello}
configFrom:
  motto: {file: motto.txt}
namespaces: [frozen]
workers: 2
resync: 1h30m
logLevel: debug
optional: false
paused: false
retire: false
dryRun: false
serviceAccount: frozen/frozen
limits: {memory: 32Mi, cpu: 10s, timeout: 1m, writesPerSecond: 100}
handler: {public: false, serveStale: true}
allow:
  rules:
    - apiGroups: [""]
      resources: [configmaps]
      verbs: [get, list, watch, create, patch, delete]
    - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
    - {apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch], resourceNames: [frozen]}
  members: true
  http:
    - 127.0.0.1
    - {host: "*.example.org:443"}
