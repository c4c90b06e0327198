name: a Tenant may have what the others leave of the budget
given:
  config: {budget: 10}
  objects:
    - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {cpu: 6}}
steps:
  - name: all that is left
    admit:
      object: {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: blog}, spec: {cpu: 4}}
    expect:
      admission: {answer: allow, warnings: []}

  - name: one core more
    admit: &five
      object: {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: blog}, spec: {cpu: 5}}
    expect:
      admission:
        answer: deny
        causes:
          - {field: spec.cpu, message: "5 is over the budget: the other Tenants leave 4 of 10 cores"}

  - name: a Tenant's own cores do not count against it
    admit:
      object: {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {cpu: 10}}
    expect:
      admission: {answer: allow}

  - name: a deleted Tenant counts until it has gone
    delete: [Tenant shop]
    admit: *five
    expect:
      admission: {answer: deny}
      absent: [Tenant shop]

  - admit: *five
    expect:
      admission: {answer: allow}
---
name: a Tenant that is over a lowered budget may shrink, and not grow
given:
  config: {budget: 2}
  objects:
    - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {cpu: 6}}
steps:
  - admit:
      object: {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {cpu: 5}}
    expect:
      admission: {answer: allow}

  - admit:
      object: {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {cpu: 7}}
    expect:
      admission: {answer: deny, causes: [{field: spec.cpu}]}
