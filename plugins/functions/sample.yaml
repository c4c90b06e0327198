# A caller who may use the whole gateway: kubectl create token function-caller
apiVersion: v1
kind: ServiceAccount
metadata:
  name: function-caller
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: function-caller
rules:
  - nonResourceURLs: [/functions, /functions/*]
    verbs: [get, put, post, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: function-caller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: function-caller}
subjects:
  - {kind: ServiceAccount, name: function-caller, namespace: default}
