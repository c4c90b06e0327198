{{- define "berth.webhooks" }}
{{- if .webhooks.enabled }}
{{- range $purpose := list "webhooks" "conversion" }}
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" (dict "name" (printf "%s-%s" $.name $purpose) "labels" $.labels "root" $.root) | nindent 2 }}
spec:
  {{- if eq $purpose "conversion" }}
  # A Pod is ready when its caches are, and those may wait for its conversions.
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{- toYaml $.selector | nindent 4 }}
  ports:
    - {name: webhooks, port: 443, targetPort: webhooks, appProtocol: https}
{{- end }}
{{- if .rbac.create }}
{{- $home := .root.Release.Namespace }}
{{- $name := include "berth.webhookOwner" . }}
{{- /* The Role is for the Secret of the host's own CA. */}}
{{- range $kind := ternary (list "ClusterRole" "Role") (list "ClusterRole") (empty .webhooks.tlsSecret) }}
{{- $metadata := dict "name" $name "labels" $.labels }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $home }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  {{- if eq $kind "Role" }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $.name }}-webhook-ca], verbs: [list, watch, update]}
  {{- else }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch, create, update, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ quote $name }}], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    namespace: {{ quote $home }}
    name: {{ quote $.account }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- include "berth.each" (dict "root" $ "template" "berth.webhooks") }}
