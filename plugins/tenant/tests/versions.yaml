name: a Tenant goes to v2beta1 and back with nothing lost
steps:
  - convert:
      apiVersion: examples.berth.dev/v2beta1
      objects:
        - &v1
          apiVersion: examples.berth.dev/v1
          kind: Tenant
          metadata: {name: shop, labels: {team: sales}}
          spec: {cpu: 4, admins: [shop-admin]}
          status: {conditions: [{type: Ready, status: "True"}]}
    expect:
      conversion:
        objects:
          - &v2beta1
            apiVersion: examples.berth.dev/v2beta1
            kind: Tenant
            metadata: {name: shop, labels: {team: sales}}
            spec: {quota: {cpu: 4}, administrators: [shop-admin]}
            status: {conditions: [{type: Ready, status: "True"}]}

  - convert: {apiVersion: examples.berth.dev/v1, objects: [*v2beta1]}
    expect:
      conversion: {objects: [*v1]}
---
name: a zero stays, and so does what is absent from the partial object of an apply
steps:
  - convert:
      apiVersion: examples.berth.dev/v2beta1
      objects:
        - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: a}, spec: {cpu: 0}}
        - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: b}, spec: {admins: [b]}}
        - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: c}}
    expect:
      conversion:
        objects:
          - spec: {quota: {cpu: 0}, administrators: null, cpu: null}
          - spec: {quota: null, administrators: [b], admins: null}
          - spec: null
