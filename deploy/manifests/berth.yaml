# Made from the chart by 'make manifests'. Change it through a kustomization.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  # A Pod that waits for a missing CRD must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: berth
      app.kubernetes.io/instance: berth
      app.kubernetes.io/name: berth
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
data:
  sample.yaml: |
    allow:
      rules:
        - {apiGroups: [samplecontroller.k8s.io], resources: [foos], verbs: [get, list, watch]}
        - {apiGroups: [samplecontroller.k8s.io], resources: [foos/status], verbs: [patch]}
        - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth:berth:berth
rules:
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
    - patch
  - apiGroups:
    - apps
    resources:
    - deployments
    verbs:
    - create
    - delete
    - list
    - patch
    - watch
  - apiGroups:
    - samplecontroller.k8s.io
    resources:
    - foos
    verbs:
    - list
    - watch
  - apiGroups:
    - samplecontroller.k8s.io
    resources:
    - foos/finalizers
    verbs:
    - update
  - apiGroups:
    - samplecontroller.k8s.io
    resources:
    - foos/status
    verbs:
    - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth:berth:berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "berth:berth:berth"
subjects:
  - kind: ServiceAccount
    namespace: "berth"
    name: "berth"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth:berth:berth:lease
  namespace: berth
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - berth
    resources:
    - leases
    verbs:
    - get
    - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth:berth:berth:lease
  namespace: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "berth:berth:berth:lease"
subjects:
  - kind: ServiceAccount
    namespace: "berth"
    name: "berth"
---
apiVersion: v1
kind: Service
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  # A Pod's status matters most while it is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
  ports:
    - {name: status, port: 8081, targetPort: status}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/component: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # An old Pod goes only when a new one has synced.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/component: berth
      app.kubernetes.io/instance: berth
      app.kubernetes.io/name: berth
  template:
    metadata:
      labels:
        app.kubernetes.io/component: berth
        app.kubernetes.io/instance: berth
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "berth"
      automountServiceAccountToken: true
      # Services' variables, such as BERTH_PORT, would mix with the host's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: berth
              app.kubernetes.io/instance: berth
              app.kubernetes.io/name: berth
      containers:
        - name: berth
          image: "berth"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - "--plugins=/examples/sample"
            - --plugins=/run/berth/settings
            - --listen=:8081
            - --leader-elect
            - --lease=berth
            - --cache-dir=/var/cache/berth
            - --max-plugin-memory=1Gi
            - --shutdown-timeout=25s
            - --require-grants
          ports:
            - {name: status, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /livez, port: status}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz/started, port: status}
            periodSeconds: 2
            timeoutSeconds: 2
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /run/berth/settings, readOnly: true}
            - {name: cache, mountPath: /var/cache/berth}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: "berth"}
        - name: cache
          emptyDir: {sizeLimit: 3Gi}
        - name: tmp
          emptyDir: {}
