{{- define "berth.rbac" }}
{{- $home := .root.Release.Namespace }}
{{- if .serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (dict "name" .account "labels" .labels "root" .root) | nindent 2 }}
  {{- with .serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .rbac.create }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $create := merge (dict "verbs" (list "create")) $leases }}
{{- $renew := merge (dict "verbs" (list "get" "update") "resourceNames" (list .name)) $leases }}
{{- $seen := dict }}
{{- range append (.rbac.roles | default list) (dict "lease" true "namespace" $home "rules" (list $create $renew)) }}
{{- $subject := splitList "/" (.serviceAccount | default (printf "%s/%s" $home $.account)) }}
{{- $name := printf "berth:%s:%s" $home $.name }}
{{- if .serviceAccount }}{{ $name = printf "%s:as:%s" $name (join ":" $subject) }}{{ end }}
{{- if .lease }}{{ $name = printf "%s:lease" $name }}{{ end }}
{{- $id := printf "%s/%s" (.namespace | default "") $name }}
{{- if hasKey $seen $id }}
  {{- fail (printf "%srbac.roles: two have the same namespace and serviceAccount; join their rules" $.path) }}
{{- end }}
{{- $_ := set $seen $id true }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := merge (dict "name" $name "labels" $.labels) (pick . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    namespace: {{ first $subject | quote }}
    name: {{ last $subject | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- include "berth.each" (dict "root" $ "template" "berth.rbac") }}
