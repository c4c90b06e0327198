apiVersion: examples.berth.dev/v1
kind: Profile
metadata:
  name: small
spec:
  memory: 256Mi
---
apiVersion: examples.berth.dev/v1
kind: Workload
metadata:
  name: web
spec:
  profile: small
