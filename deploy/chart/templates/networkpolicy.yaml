{{- define "berth.networkPolicy" }}
{{- $policy := .networkPolicy }}
{{- if $policy.enabled }}
{{- /* A rule with no peers would admit everybody, so none is written. */}}
{{- $ingress := list }}
{{- with $policy.statusFrom }}
  {{- $ingress = append $ingress (dict "from" . "ports" (list (dict "port" "status"))) }}
{{- end }}
{{- with and .handlers.enabled $policy.handlersFrom }}
  {{- $ingress = append $ingress (dict "from" . "ports" (list (dict "port" "handlers"))) }}
{{- end }}
{{- /* No selector matches the API server, so this port is open unless its addresses are given. */}}
{{- if .webhooks.enabled }}
  {{- $rule := dict "ports" (list (dict "port" "webhooks")) }}
  {{- with $policy.webhooksFrom }}{{ $_ := set $rule "from" . }}{{ end }}
  {{- $ingress = append $ingress $rule }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress: {{- toYaml $ingress | nindent 4 }}
  {{- with $policy.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
{{- include "berth.each" (dict "root" $ "template" "berth.networkPolicy") }}
