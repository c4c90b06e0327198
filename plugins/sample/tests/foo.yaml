name: a new Foo gets a Deployment
given:
  objects:
    - apiVersion: samplecontroller.k8s.io/v1alpha1
      kind: Foo
      metadata: {name: shop}
      spec: {deploymentName: web, replicas: 2}
expect:
  writes:
    - apply: Deployment default/web
      body:
        spec:
          replicas: 2
          selector:
            matchLabels: {app: nginx, controller: shop}
          template:
            metadata:
              labels: {app: nginx, controller: shop}
            spec:
              containers: [{name: nginx, image: "nginx:latest"}]
    - patch: Foo default/shop
      subresource: status
      body:
        status: {availableReplicas: 0}
  answer: done
---
name: the status follows the Deployment
given:
  objects:
    - apiVersion: samplecontroller.k8s.io/v1alpha1
      kind: Foo
      metadata: {name: shop}
      spec: {deploymentName: web, replicas: 2}
      status: {availableReplicas: 0}
  children:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: nginx, controller: shop}}
        template:
          metadata: {labels: {app: nginx, controller: shop}}
          spec: {containers: [{name: nginx, image: "nginx:latest"}]}
      status: {replicas: 2, readyReplicas: 2, availableReplicas: 2}
expect:
  writes:
    - apply: Deployment default/web
    - patch: Foo default/shop
      subresource: status
      body:
        status: {availableReplicas: 2}
  answer: done
---
name: a new name replaces the old Deployment
given:
  objects:
    - apiVersion: samplecontroller.k8s.io/v1alpha1
      kind: Foo
      metadata: {name: shop}
      spec: {deploymentName: new}
      status: {availableReplicas: 0}
  children:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: old}
      spec:
        selector: {matchLabels: {app: nginx, controller: shop}}
        template:
          metadata: {labels: {app: nginx, controller: shop}}
          spec: {containers: [{name: nginx, image: "nginx:latest"}]}
expect:
  writes:
    - apply: Deployment default/new
    - delete: Deployment default/old
  answer: done
---
name: a stranger's Deployment is left alone
given:
  objects:
    - apiVersion: samplecontroller.k8s.io/v1alpha1
      kind: Foo
      metadata: {name: shop}
      spec: {deploymentName: web}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: nginx, controller: shop}}
        template:
          metadata: {labels: {app: nginx, controller: shop}}
          spec: {containers: [{name: nginx, image: "nginx:latest"}]}
expect:
  events:
    - type: Warning
      reason: ErrResourceExists
      message: the Deployment web exists and does not belong to this Foo
  answer: terminal
---
name: a refused write is tried again
given:
  objects:
    - apiVersion: samplecontroller.k8s.io/v1alpha1
      kind: Foo
      metadata: {name: shop}
      spec: {deploymentName: web}
  errors:
    - {object: Deployment default/web, code: 403, reason: Forbidden, message: exceeded quota}
expect:
  answer: error
---
name: a deleted Foo takes only its own Deployment along
given:
  gone: true
  objects:
    - apiVersion: samplecontroller.k8s.io/v1alpha1
      kind: Foo
      metadata: {name: shop}
      spec: {deploymentName: web}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: other}
      spec:
        selector: {matchLabels: {app: nginx, controller: shop}}
        template:
          metadata: {labels: {app: nginx, controller: shop}}
          spec: {containers: [{name: nginx, image: "nginx:latest"}]}
  children:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: nginx, controller: shop}}
        template:
          metadata: {labels: {app: nginx, controller: shop}}
          spec: {containers: [{name: nginx, image: "nginx:latest"}]}
expect:
  writes:
    - delete: Deployment default/web
  answer: done
