---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager-role
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create, delete, deletecollection, get, list, patch, update, watch]
- apiGroups: [""]
  resources: [namespaces, secrets]
  verbs: [get, list, watch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [create, get, list, patch, watch]
- apiGroups: [apps]
  resources: [deployments/scale]
  verbs: [get]
- apiGroups: [web.example.com]
  resources: [sites]
  verbs: [get, list, update, watch]
- apiGroups: [web.example.com]
  resources: [sites/finalizers, sites/status]
  verbs: [patch, update]
