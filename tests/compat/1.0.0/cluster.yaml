# What the plugin's settings count on, and the right to call its handler.
apiVersion: v1
kind: Namespace
metadata: {name: frozen}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: frozen, namespace: frozen}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: frozen}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
  - {nonResourceURLs: [/frozen/*], verbs: [post]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: frozen}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: frozen}
subjects: [{kind: ServiceAccount, name: frozen, namespace: frozen}]
