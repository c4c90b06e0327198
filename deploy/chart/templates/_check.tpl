{{/* What the schema cannot say. Each message begins with the value to change. */}}
{{- define "berth.check" -}}
{{- $path := .path -}}
{{- if not .image -}}
  {{- fail (printf "%simage: required; build the Dockerfile, push it, and give its name" $path) -}}
{{- end -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,53}$" .name) -}}
  {{- fail (printf "%s: the name %q must start with a letter and have at most 54 letters, digits and '-'" (trimSuffix "." $path | default "the release") .name) -}}
{{- end -}}
{{- if hasSuffix ".handlers." $path -}}
  {{- fail "groups.handlers: that name is taken by the Service for handlers; choose another" -}}
{{- end -}}
{{- if and .modules.image .modules.volume -}}
  {{- fail (printf "%smodules: set image or volume, not both" $path) -}}
{{- end -}}
{{- if and .handlers.tlsSecret (not .handlers.enabled) -}}
  {{- fail (printf "%shandlers.tlsSecret: it has no effect without handlers.enabled" $path) -}}
{{- end -}}
{{- if .webhooks.enabled -}}
  {{- if gt (len .name) 52 -}}
    {{- fail (printf "%swebhooks.enabled: the name %q must have at most 52 characters, to leave room for \"-conversion\"" $path .name) -}}
  {{- end -}}
  {{- range list "webhooks" "conversion" -}}
    {{- $group := trimPrefix "-" (printf "%s-%s" $.group .) -}}
    {{- if hasKey ($.root.Values.groups | default dict) $group -}}
      {{- fail (printf "groups.%s: that name is taken by a Service of %swebhooks; choose another" $group $path) -}}
    {{- end -}}
  {{- end -}}
  {{- if and .rbac.create .webhooks.ownerClusterRole -}}
    {{- fail (printf "%swebhooks.ownerClusterRole: only for when rbac.create is false; otherwise the chart's own ClusterRole is the owner" $path) -}}
  {{- end -}}
  {{- if not (or .rbac.create .webhooks.ownerClusterRole) -}}
    {{- fail (printf "%swebhooks.ownerClusterRole: required when rbac.create is false; name a ClusterRole that you delete with the release" $path) -}}
  {{- end -}}
  {{- if not (or .webhooks.injectCABundle .webhooks.tlsSecret) -}}
    {{- fail (printf "%swebhooks.injectCABundle: false needs webhooks.tlsSecret" $path) -}}
  {{- end -}}
{{- else if .webhooks.tlsSecret -}}
  {{- fail (printf "%swebhooks.tlsSecret: it has no effect without webhooks.enabled" $path) -}}
{{- end -}}
{{- if and (not .serviceAccount.create) (not .serviceAccount.name) -}}
  {{- fail (printf "%sserviceAccount.name: required when serviceAccount.create is false" $path) -}}
{{- end -}}
{{- if and .settings .rbac.create (not .rbac.roles) -}}
  {{- fail (printf "%srbac.roles: empty, so the plugins could read nothing; add what `berth rbac -o values` prints, or set rbac.create to false" $path) -}}
{{- end -}}
{{- range $label, $_ := .podLabels -}}
  {{- if hasKey $.selector $label -}}
    {{- fail (printf "%spodLabels: %s is the chart's own" $path $label) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $settings := .settings -}}
  {{- if kindIs "string" $settings -}}
    {{- $settings = trimPrefix "\ufeff" $settings | fromYaml -}}
    {{- if hasKey $settings "Error" -}}
      {{- fail (printf "%ssettings.%s: %s" $path $name $settings.Error) -}}
    {{- end -}}
  {{- end -}}
  {{- $allow := ternary $settings.allow dict (kindIs "map" $settings.allow) -}}
  {{- if and $.requireGrants (not (hasKey $allow "rules")) -}}
    {{- fail (printf "%ssettings.%s.allow.rules: required, unless requireGrants is false" $path $name) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
