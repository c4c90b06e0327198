{{- define "berth.settings" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" . | nindent 2 }}
{{- $files := dict }}
{{- range $name, $settings := .settings }}
  {{- $text := ternary (toString $settings) (printf "%s\n" (toYaml $settings)) (kindIs "string" $settings) }}
  {{- $_ := set $files (printf "%s.yaml" $name) $text }}
{{- end }}
data:
  {{- toYaml $files | nindent 2 }}
{{- end }}
{{- include "berth.each" (dict "root" $ "template" "berth.settings") }}
