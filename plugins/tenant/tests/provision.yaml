name: a Tenant's namespace follows it from creation to deletion
given:
  objects:
    - apiVersion: examples.berth.dev/v1
      kind: Tenant
      metadata: {name: shop}
      spec: {cpu: 4, admins: [shop-admin]}
steps:
  - name: it is provisioned
    expect:
      woken: [tenant shop]
      writes:
        - patch: Tenant shop
        - apply: Namespace shop
        - apply: ResourceQuota shop/tenant
        - apply: RoleBinding shop/admins
        - create: Secret shop/password
        - {patch: Tenant shop, subresource: status}
      objects:
        - {apiVersion: v1, kind: ResourceQuota, metadata: {namespace: shop, name: tenant}, spec: {hard: {cpu: "4"}}}
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: RoleBinding
          metadata: {namespace: shop, name: admins}
          roleRef: {name: admin}
          subjects: [{kind: User, name: shop-admin}]
        - apiVersion: examples.berth.dev/v1
          kind: Tenant
          metadata: {name: shop}
          status:
            conditions: [{type: Ready, status: "True", lastTransitionTime: "2025-01-01T00:00:00Z"}]
      metrics: {"tenant_cpu_cores{tenant=shop}": 4}

  - name: a new spec changes the quota and the binding, and not the password
    wait: 1h
    apply:
      - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {cpu: 8, admins: null}}
    expect:
      writes:
        - {apply: ResourceQuota shop/tenant}
        - {apply: RoleBinding shop/admins}
        - {patch: Tenant shop, subresource: status}
      objects:
        - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: shop, name: admins}, subjects: null}
        - apiVersion: examples.berth.dev/v1
          kind: Tenant
          metadata: {name: shop}
          status:
            conditions: [{type: Ready, observedGeneration: 2, lastTransitionTime: "2025-01-01T00:00:00Z"}]
      metrics: {"tenant_cpu_cores{tenant=shop}": 8}

  - name: a raised quota is put back
    apply:
      - {apiVersion: v1, kind: ResourceQuota, metadata: {namespace: shop, name: tenant}, spec: {hard: {cpu: "99"}}}
    expect:
      woken: [tenant shop]
      writes: [{apply: ResourceQuota shop/tenant}]

  - name: the tenant's own Secrets wake nothing
    apply:
      - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: theirs}}
    expect:
      woken: []

  - name: a deleted Namespace is made anew
    delete: [Namespace shop]
    expect:
      objects:
        - {apiVersion: v1, kind: Namespace, metadata: {name: shop, deletionTimestamp: null}}
        - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: password}}
      absent: [Secret shop/theirs]

  - name: it all goes with the Tenant
    delete: [Tenant shop]
    expect:
      absent: [Tenant shop, Namespace shop, Secret shop/password]
      metrics: {}
---
name: a Namespace that was there before is left alone, and so is the registry
given:
  config: {registry: "https://registry.example.com"}
  objects:
    - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: taken}, spec: {cpu: 1}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: taken}}
steps:
  - expect:
      objects:
        - apiVersion: examples.berth.dev/v1
          kind: Tenant
          metadata: {name: taken}
          status:
            conditions: [{type: Ready, status: "False", reason: NamespaceTaken}]
      absent: [ResourceQuota taken/tenant]

  - delete: [Tenant taken]
    expect:
      writes: [{patch: Tenant taken}]
      objects: [{apiVersion: v1, kind: Namespace, metadata: {name: taken, deletionTimestamp: null}}]
---
name: a refused write is reported and tried again
given:
  objects:
    - {apiVersion: examples.berth.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {cpu: 1}}
  errors:
    - {object: RoleBinding shop/admins, verb: apply, times: 1, code: 403, reason: Forbidden, message: it may not bind}
steps:
  - run: once
    expect:
      answers: {tenant shop: {error: it may not bind}}
      objects:
        - apiVersion: examples.berth.dev/v1
          kind: Tenant
          metadata: {name: shop}
          status:
            conditions: [{type: Ready, status: "False", reason: WriteFailed}]

  - wait: 1s
    expect:
      writes:
        - apply: RoleBinding shop/admins
        - {patch: Tenant shop, subresource: status}
