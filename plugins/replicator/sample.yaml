apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels: {tier: team}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: proxy
  annotations:
    berth.dev/replicate-to: tier=team
data:
  url: http://proxy.example.com:3128
