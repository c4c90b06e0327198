name: a function is deployed, invoked and deleted
given:
  http: [{request: POST http://10.244.0.7:80/*, body: pong}]
steps:
  - request: {method: PUT, path: /web, body: {image: "nginx:latest", port: 80}}
    expect:
      response: {status: 201, body: {name: web}}
      writes: [{apply: Deployment default/web}, {apply: Service default/web}]

  - name: no endpoint is ready yet
    request: {method: POST, path: /web/invoke}
    expect:
      response: {status: 503, headers: {Retry-After: "1"}}

  - apply:
      - apiVersion: discovery.k8s.io/v1
        kind: EndpointSlice
        metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}
        addressType: IPv4
        ports: [{name: http, port: 80}]
        endpoints: [{addresses: [10.244.0.7], conditions: {ready: true}}]
    request: {method: POST, path: "/web/invoke?n=1", body: ping}
    expect:
      response: {status: 200, body: pong}
      http: [{request: "POST http://10.244.0.7/?n=1", body: ping}]

  - request: {method: DELETE, path: /web}
    expect:
      response: {status: 204}
      absent: [Deployment default/web, Service default/web]
