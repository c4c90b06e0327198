name: a deleted Profile is held until its last Workload has gone
given:
  objects:
    - {apiVersion: examples.berth.dev/v1, kind: Profile, metadata: {name: small}}
    - {apiVersion: examples.berth.dev/v1, kind: Workload, metadata: {name: web}, spec: {profile: small}}
steps:
  - name: it gets its finalizer

  - delete: [Profile small]
    expect:
      events: [{type: Warning, reason: InUse, message: cannot be deleted while it is used by default/web}]
      answers: {profiles small: requeue}
      objects: [{apiVersion: examples.berth.dev/v1, kind: Profile, metadata: {name: small}}]

  - name: the cache alone does not release it
    errors: [{object: Workload, verb: list, times: 1, code: 503, reason: ServiceUnavailable}]
    delete: [Workload default/web]
    expect:
      writes: []
      answers: {profiles small: error}

  - wait: 1s
    expect:
      absent: [Profile small]
