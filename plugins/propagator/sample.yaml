apiVersion: examples.berth.dev/v1
kind: TypeConfig
metadata:
  name: configmaps
spec:
  apiVersion: v1
  kind: ConfigMap
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: everywhere
  labels:
    berth.dev/propagate: "true"
data:
  region: any
