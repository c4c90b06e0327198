name: a Tenant is registered once for each spec, and held until it is deregistered
given:
  config: {registry: "https://registry.example.com"}
  objects:
    - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {cpu: 4}}
  http:
    - {request: PUT https://registry.example.com/tenants/shop, status: 503, times: 1}
    - {request: PUT https://registry.example.com/tenants/shop, status: 201}
steps:
  - name: the registry is down
    expect:
      answers: {tenant shop: {error: the registry answered 503 Service Unavailable}}
      objects:
        - apiVersion: examples.berth.dev/v1
          kind: Tenant
          metadata: {name: shop}
          status:
            conditions:
              - {type: Registered, status: "False", reason: RequestFailed}
              - {type: Ready, status: "False", reason: NotRegistered}

  - name: the retry succeeds
    wait: 1m
    expect:
      http:
        - request: PUT https://registry.example.com/tenants/shop
          headers: {Content-Type: application/json}
          body: {cpu: 4}
      objects:
        - apiVersion: examples.berth.dev/v1
          kind: Tenant
          metadata: {name: shop}
          status:
            conditions:
              - {type: Registered, status: "True", lastTransitionTime: "2025-01-01T00:01:00Z"}
              - {type: Ready, status: "True"}

  - name: a repair sends nothing
    delete: [ResourceQuota shop/tenant]
    expect:
      writes: [{apply: ResourceQuota shop/tenant}]
      http: []

  - name: a new spec is sent
    apply:
      - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {cpu: 5}}
    expect:
      http: [{request: PUT https://registry.example.com/tenants/shop, body: {cpu: 5}}]

  - name: it stays while the registry cannot be reached
    http: [{request: DELETE https://registry.example.com/tenants/shop, unreachable: true}]
    delete: [Tenant shop]
    expect:
      answers: {tenant shop: error}
      objects:
        - apiVersion: examples.berth.dev/v1
          kind: Tenant
          metadata: {name: shop}
          status:
            conditions: [{type: Registered}, {type: Ready, reason: NotDeregistered}]
        - {apiVersion: v1, kind: Namespace, metadata: {name: shop, deletionTimestamp: null}}

  - name: it goes once the registry has let go
    http: [{request: DELETE https://registry.example.com/tenants/shop, status: 204}]
    wait: 1m
    expect:
      http: [{request: DELETE https://registry.example.com/tenants/shop}]
      absent: [Tenant shop, Namespace shop]
