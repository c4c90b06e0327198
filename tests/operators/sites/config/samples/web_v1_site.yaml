apiVersion: web.example.com/v1
kind: Site
metadata:
  name: home
spec:
  pages:
    index: Welcome
  replicas: 1
