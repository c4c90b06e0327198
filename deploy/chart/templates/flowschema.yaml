{{- define "berth.flowSchema" }}
{{- if (.flowSchema).enabled }}
{{- $home := .root.Release.Namespace }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ printf "berth.%s.%s" $home .name | quote }}
  labels: {{- toYaml .labels | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 200
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            namespace: {{ $home | quote }}
            name: {{ .account | quote }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ $home | quote }}]
{{- end }}
{{- end }}
{{- include "berth.each" (dict "root" $ "template" "berth.flowSchema") }}
