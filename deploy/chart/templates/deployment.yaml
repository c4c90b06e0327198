{{- define "berth.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{- define "berth.deployment" }}
{{- $dirs := .modules.dirs | default (list (ternary "/plugins" "/" (empty .modules.volume))) }}
{{- $claims := and (.cacheClaim).enabled (not .cacheVolume) }}
{{- $security := deepCopy .podSecurityContext }}
{{- if $claims }}
{{- /* The host must be able to write there, and its files must not become the group's at each start. */}}
{{- with $security.runAsGroup }}{{ $security = merge $security (dict "fsGroup" .) }}{{ end }}
{{- $security = merge $security (dict "fsGroupChangePolicy" "OnRootMismatch") }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "berth.metadata" (dict "name" (printf "%s-cache" .name) "labels" .labels "root" .root) | nindent 2 }}
spec:
  accessModes: {{ .cacheClaim.accessModes | default (list "ReadWriteMany") | toJson }}
  {{- with .cacheClaim.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .cacheSize }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  # An old Pod goes only when a new one has synced.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) .labels (.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .account | quote }}
      automountServiceAccountToken: true
      # Services' variables, such as BERTH_PORT, would mix with the host's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .shutdownTimeoutSeconds 10 }}
      securityContext: {{- toYaml $security | nindent 8 }}
      {{- range $field, $value := pick . "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml .selector | nindent 14 }}
      {{- end }}
      {{- if .modules.image }}
      initContainers:
        - name: modules
          image: {{ .modules.image | quote }}
          imagePullPolicy: {{ .imagePullPolicy }}
          command:
            - cp
            - -RLf
            {{- range $dirs }}
            - {{ printf "%s/." (trimSuffix "/" .) | quote }}
            {{- end }}
            - /run/berth/modules
          resources: {{- toYaml .resources | nindent 12 }}
          securityContext: {{- include "berth.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: modules, mountPath: /run/berth/modules}
      {{- end }}
      containers:
        - name: berth
          image: {{ .image | quote }}
          imagePullPolicy: {{ .imagePullPolicy }}
          args:
            - run
            {{- if .modules.image }}
            - --plugins=/run/berth/modules
            {{- else }}
            {{- range $dirs }}
            - {{ printf "--plugins=%s" (clean (printf "%s%s" (ternary "" "/run/berth/modules" (empty $.modules.volume)) .)) | quote }}
            {{- end }}
            {{- end }}
            - --plugins=/run/berth/settings
            - --listen=:8081
            - --leader-elect
            - --lease={{ .name }}
            - --cache-dir=/var/cache/berth
            - --max-plugin-memory={{ .maxPluginMemory }}
            - --shutdown-timeout={{ .shutdownTimeoutSeconds }}s
            {{- if (.pluginObjects).enabled }}
            - --plugin-objects
            {{- with .group }}
            - --group={{ . }}
            {{- end }}
            {{- end }}
            {{- range (.registries).plainHTTP }}
            - {{ printf "--plain-http-registry=%s" . | quote }}
            {{- end }}
            {{- if (.registries).caConfigMap }}
            - --registry-ca=/run/berth/registry-ca/ca.crt
            {{- end }}
            {{- if .requireGrants }}
            - --require-grants
            {{- end }}
            {{- if .members.secrets }}
            - --members-dir=/run/berth/members
            {{- end }}
            {{- if .handlers.enabled }}
            - --serve=:8080
            {{- end }}
            {{- if .handlers.tlsSecret }}
            - --serve-tls-cert=/run/berth/tls/tls.crt
            - --serve-tls-key=/run/berth/tls/tls.key
            {{- end }}
            {{- if .webhooks.enabled }}
            - --webhooks=:9443
            - --webhook-service={{ .root.Release.Namespace }}/{{ .name }}-webhooks
            - --webhook-conversion-service={{ .name }}-conversion
            - {{ printf "--webhook-owner=%s" (include "berth.webhookOwner" .) | quote }}
            {{- end }}
            {{- if .webhooks.tlsSecret }}
            - --webhook-tls-cert=/run/berth/webhook-tls/tls.crt
            - --webhook-tls-key=/run/berth/webhook-tls/tls.key
            {{- if .webhooks.injectCABundle }}
            - --webhook-tls-ca=/run/berth/webhook-tls/ca.crt
            {{- end }}
            {{- end }}
            {{- range .extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: status, containerPort: 8081}
            {{- if .handlers.enabled }}
            - {name: handlers, containerPort: 8080}
            {{- end }}
            {{- if .webhooks.enabled }}
            - {name: webhooks, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /livez, port: status}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz/started, port: status}
            periodSeconds: 2
            timeoutSeconds: 2
          {{- if or .handlers.enabled .webhooks.enabled }}
          # Requests keep coming until every proxy has heard that the Pod is going.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .resources | nindent 12 }}
          securityContext: {{- include "berth.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /run/berth/settings, readOnly: true}
            - {name: cache, mountPath: /var/cache/berth}
            - {name: tmp, mountPath: /tmp}
            {{- if or .modules.image .modules.volume }}
            - {name: modules, mountPath: /run/berth/modules, readOnly: true}
            {{- end }}
            {{- if .members.secrets }}
            - {name: members, mountPath: /run/berth/members, readOnly: true}
            {{- end }}
            {{- if .handlers.tlsSecret }}
            - {name: tls, mountPath: /run/berth/tls, readOnly: true}
            {{- end }}
            {{- if .webhooks.tlsSecret }}
            - {name: webhook-tls, mountPath: /run/berth/webhook-tls, readOnly: true}
            {{- end }}
            {{- if (.registries).caConfigMap }}
            - {name: registry-ca, mountPath: /run/berth/registry-ca, readOnly: true}
            {{- end }}
            {{- with .extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ .name | quote }}}
        - name: cache
          {{- if .cacheVolume }}
          {{- toYaml .cacheVolume | nindent 10 }}
          {{- else if $claims }}
          persistentVolumeClaim: {claimName: {{ printf "%s-cache" .name | quote }}}
          {{- else }}
          emptyDir: {sizeLimit: {{ .cacheSize }}}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if or .modules.image .modules.volume }}
        - name: modules
          {{- .modules.volume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- end }}
        {{- with .members.secrets }}
        - name: members
          projected:
            sources:
              {{- range . }}
              # Optional, so that a member's missing Secret cannot keep the Pod from starting.
              - secret: {name: {{ quote . }}, optional: true}
              {{- end }}
        {{- end }}
        {{- with .handlers.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .webhooks.tlsSecret }}
        - name: webhook-tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with (.registries).caConfigMap }}
        - name: registry-ca
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- with .extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if and .podDisruptionBudget.enabled (gt (int .replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A Pod that waits for a missing CRD must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
{{- end }}
{{- end }}
{{- include "berth.each" (dict "root" $ "template" "berth.deployment") }}
