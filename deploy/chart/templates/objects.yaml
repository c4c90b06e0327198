{{- define "berth.objects" }}
{{- if (.pluginObjects).enabled }}
{{- if .rbac.create }}
{{- $home := .root.Release.Namespace }}
{{- $metadata := dict "name" (printf "berth:%s:%s:objects" $home .name) "labels" .labels }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [berth.dev], resources: [plugins], verbs: [get, list, watch]}
  - {apiGroups: [berth.dev], resources: [plugins/status], verbs: [patch]}
  - {apiGroups: [berth.dev], resources: [plugingrants], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $metadata.name | quote }}
subjects:
  - kind: ServiceAccount
    namespace: {{ quote $home }}
    name: {{ quote .account }}
{{- end }}
{{- end }}
{{- end }}
{{- include "berth.each" (dict "root" $ "template" "berth.objects") }}

{{- $used := (.Values.pluginObjects).enabled }}
{{- range .Values.groups }}{{ $used = or $used (.pluginObjects).enabled }}{{ end }}
{{- if and $used (ne (toString (.Values.pluginObjects).crds) "false") }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}
{{- if and $used .Values.rbac.create }}
{{- $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection" "get" "list" "watch") }}
{{- range $role, $verbs := $verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "berth:%s:%s:plugins-%s" $.Release.Namespace $.Release.Name $role | quote }}
  labels:
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [berth.dev], resources: [plugins], verbs: {{ toJson $verbs }}}
{{- end }}
{{- end }}
