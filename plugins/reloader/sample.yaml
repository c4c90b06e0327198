apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
data:
  GREETING: hello
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  annotations:
    berth.dev/reload: "true"
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      containers:
        - name: greeter
          image: nginx:latest
          envFrom:
            - configMapRef: {name: greeter}
