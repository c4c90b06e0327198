name: the file follows the Ingresses, and leaves out a setting that is malformed
steps:
  - expect:
      writes: [{apply: ConfigMap default/nginx-conf}]

  - apply:
      - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {ports: [{name: http, port: 80}]}}
      - apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata: {name: shop}
        spec:
          rules:
            - host: shop.example.com
              http:
                paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {name: http}}}}]
    expect:
      writes: [{apply: ConfigMap default/nginx-conf}]
      events: []

  - apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: nginx-settings}, data: {max-body-mib: many}}]
    expect:
      writes: []
      events: [{type: Warning, reason: Rejected, regarding: ConfigMap default/nginx-settings}]
