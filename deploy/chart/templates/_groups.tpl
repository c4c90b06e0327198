{{/*
Renders the template `.template` for the release's own plugins, and then for each group. It gets
the group's values, with these added: name, group, path (of the values, for errors), account, selector,
labels and root.
*/}}
{{- define "berth.each" -}}
{{- $root := .root -}}
{{- $release := $root.Release.Name -}}
{{- $base := ternary $release (printf "%s-berth" $release) (contains "berth" $release) -}}
{{- $shared := omit $root.Values "groups" "global" -}}
{{- $all := list (mergeOverwrite (deepCopy $shared) (dict "name" $base "path" "" "group" "")) -}}
{{- range $name, $values := $root.Values.groups -}}
  {{- $own := include "berth.notInherited" . | fromYaml -}}
  {{- $group := deepCopy $shared -}}
  {{- range $key, $default := $own }}{{ $_ := set $group $key $default }}{{ end -}}
  {{- $identity := dict "name" (printf "%s-%s" $base $name) "path" (printf "groups.%s." $name) "group" $name -}}
  {{- $all = append $all (mergeOverwrite $group (deepCopy $values) $identity) -}}
{{- end -}}
{{- range $group := $all -}}
  {{- $selector := dict "app.kubernetes.io/name" "berth" "app.kubernetes.io/instance" $release "app.kubernetes.io/component" .name -}}
  {{- $_ := set . "selector" $selector -}}
  {{- $_ := set . "labels" (merge (dict "app.kubernetes.io/version" $root.Chart.AppVersion) $selector) -}}
  {{- $_ := set . "account" (.serviceAccount.name | default .name) -}}
  {{- $_ := set . "root" $root -}}
  {{- /* `helm upgrade --reuse-values` brings no defaults for values that the old chart lacked. */ -}}
  {{- $_ := set . "webhooks" (mergeOverwrite (dict "injectCABundle" true) (.webhooks | default dict)) -}}
  {{- include "berth.check" . -}}
  {{- include $.template . -}}
{{- end -}}
{{- end -}}

{{/* A group never gets another's plugins, rights or credentials by leaving a value out. */}}
{{- define "berth.notInherited" -}}
modules: {}
settings: {}
pluginObjects: {}
cacheVolume: {}
rbac: {create: true}
serviceAccount: {create: true}
members: {}
handlers: {service: {type: ClusterIP, port: 8080}}
webhooks: {}
env: []
extraVolumes: []
extraVolumeMounts: []
{{- end -}}

{{/* The ClusterRole whose removal takes the webhook configurations and the CA's Secret with it. */}}
{{- define "berth.webhookOwner" -}}
{{ .webhooks.ownerClusterRole | default (printf "berth:%s:%s:webhooks" .root.Release.Namespace .name) }}
{{- end -}}

{{- define "berth.metadata" -}}
name: {{ .name | quote }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- toYaml .labels | nindent 2 }}
{{- end -}}
