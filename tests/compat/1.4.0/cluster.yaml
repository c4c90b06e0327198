# What the settings and the objects count on.
apiVersion: v1
kind: Namespace
metadata: {name: frozen, labels: {team: frozen}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: frozen, namespace: frozen}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: frozen, namespace: frozen}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: frozen, namespace: frozen}]
---
apiVersion: v1
kind: Secret
metadata: {name: words, namespace: frozen}
stringData: {motto: for ever}
